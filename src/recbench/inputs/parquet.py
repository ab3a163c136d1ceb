"""Parquet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recbench.core.errors import UsageError
from recbench.inputs.header import Header
from recbench.inputs.limits import require_few_rows, require_small_unpacked
from recbench.inputs.objects import named_rows
from recbench.inputs.reading import Reading, TableRow


def read_parquet(path: Path, header: Header, reading: Reading) -> Iterator[TableRow]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            require_small_unpacked(path, sum(group.total_byte_size for group in groups))
            if reading.is_whole:
                require_few_rows(path, file.metadata.num_rows)
            # Widened directly, a float32 of 19.99 would be 19.989999771118164. Arrow prints it as 19.99.
            as_text, widened = (
                pyarrow.schema(_with_float32_as(field, target) for field in file.schema_arrow)
                for target in (pyarrow.string(), pyarrow.float64())
            )
            batches = file.iter_batches(256)
            if reading.as_shown:
                batches = (batch.cast(as_text).cast(widened) for batch in batches)
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from named_rows(path, header, ((f"row {at}", row) for at, row in enumerate(rows, 1)))
    except (pyarrow.ArrowException, OSError) as error:
        raise UsageError(f"{path} is not a readable Parquet file: {error}", "Save it again.") from None


def _with_float32_as(field: Any, target: Any) -> Any:
    import pyarrow

    if pyarrow.types.is_float32(field.type):
        return field.with_type(target)
    if pyarrow.types.is_list(field.type) or pyarrow.types.is_large_list(field.type):
        return field.with_type(pyarrow.large_list(_with_float32_as(field.type.value_field, target)))
    if pyarrow.types.is_struct(field.type):
        return field.with_type(pyarrow.struct(_with_float32_as(each, target) for each in field.type))
    return field

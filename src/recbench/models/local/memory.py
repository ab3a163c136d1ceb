"""What happens when a GPU's memory runs out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from recbench.console import note
from recbench.core.errors import Stopped, UsageError

_FIX = "Free some of it, or pass model.device=cpu. model.dtype=bfloat16 needs half as much as float32."


def is_out_of_memory(error: Exception) -> bool:
    """Only torch's own allocator raises `OutOfMemoryError`. The driver and cuBLAS say it in other ways."""
    return "out of memory" in str(error) or "CUBLAS_STATUS_ALLOC_FAILED" in str(error)


@contextmanager
def refuse_if_out_of_memory(doing: str) -> Iterator[None]:
    """For work that no smaller batch would help."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise UsageError(f"The GPU ran out of memory while {doing}.", _FIX) from error
        raise


def fits_in_memory(step: Callable[[], None]) -> bool:
    """Runs `step`. If it does not fit, its tensors are free again when this returns."""
    try:
        step()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return False
    return True


def note_smaller_batch(size: int) -> None:
    note(f"The GPU ran out of memory, so the batch shrinks to {size}.")


def too_large_alone() -> Stopped:
    """Not an error row, which would count the size of the GPU against the system under test."""
    return Stopped(
        "The GPU ran out of memory while computing a single reply.",
        f"{_FIX} Under the same dtype, the run resumes from its recorded calls.",
    )

"""What the user sees when a GPU's memory runs out."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from recbench.core.errors import RecbenchError, Stopped, UsageError


def is_out_of_memory(error: Exception) -> bool:
    """Only torch's own allocator raises `OutOfMemoryError`. The driver and cuBLAS say it in other ways."""
    return "out of memory" in str(error) or "CUBLAS_STATUS_ALLOC_FAILED" in str(error)


def refuse_if_out_of_memory(doing: str) -> AbstractContextManager[None]:
    """For work that no smaller batch would help."""
    fix = "Free some of it, or pass model.device=cpu. model.dtype=bfloat16 needs half as much as float32."
    return _on_out_of_memory(UsageError(f"The GPU ran out of memory while {doing}.", fix))


def stop_if_out_of_memory() -> AbstractContextManager[None]:
    """Not an error row, which would count the size of the GPU against the system under test."""
    fix = "Free some of it, or pass a lower run.in_flight. Recorded calls are kept, and the run resumes from them."
    return _on_out_of_memory(Stopped("The GPU ran out of memory while computing replies.", fix))


@contextmanager
def _on_out_of_memory(explanation: RecbenchError) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise explanation from error
        raise

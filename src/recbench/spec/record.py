"""The base of every stored format."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from recbench.spec.errors import UsageError
from recbench.spec.files import Damaged

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Record(BaseModel):
    """Frozen and closed. A stored field has no default, so a file cannot leave one out."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @classmethod
    def load(cls, value: object, where: object) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            field, cause = first_problem(error)
            raise Damaged(where, f"{field}: {cause}") from None


def first_problem(error: ValidationError) -> tuple[str, str]:
    problem = error.errors()[0]
    return ".".join(map(str, problem["loc"])) or "its content", problem["msg"]


def require_format(value: object, expected: str, where: object) -> None:
    found = value.get("format", value.get("schema_version")) if isinstance(value, dict) else None
    if found == expected:
        return
    newer = str(found).startswith(expected.rpartition(".")[0])
    raise UsageError(
        f"{where} is not in the format {expected}: it says {str(found)[:80] if found else 'nothing of its format'}.",
        "Upgrade recbench to read it." if newer else "Give a file of that format.",
    )

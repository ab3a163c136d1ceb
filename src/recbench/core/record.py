"""The base of every stored format."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from recbench.core.errors import Damaged, UsageError

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


def added_later(old_behaviour: Any) -> Any:
    """The default of a field that an earlier release did not have.

    With this value the field is not written, so a study that does not use it keeps its hash.
    """
    return Field(default=old_behaviour, exclude_if=lambda value: value == old_behaviour)


class Record(BaseModel):
    """Frozen and closed. Only a field that was `added_later` has a default, so a file cannot leave another out."""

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

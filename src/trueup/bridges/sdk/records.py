"""Types for reading another system's records."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from trueup.messages import limits
from trueup.messages.fields import Time

__all__ = ["Fields", "Identifier", "SystemRecord", "Time", "WholeNumber", "list_under"]

Fields = dict[str, Any]

# Three of these, joined, still fit in one of trueup's names.
Identifier = Annotated[str, StringConstraints(min_length=1, max_length=limits.MAX_NAME_LENGTH // 3 - 1)]
WholeNumber = Annotated[int, Field(ge=0, le=limits.MAX_INTEGER)]


class SystemRecord(BaseModel):
    """The named fields of a system's record. The rest, which may hold secrets, is dropped here."""

    # YAML that has lost its quotes has numbers for names.
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        if isinstance(given, dict) and None in given.values():
            return {name: value for name, value in given.items() if value is not None}
        return given


def list_under(record: Any, *path: str) -> list[Any]:
    """The list at this path of names, or an empty one. Raises ValueError if something else is there."""
    for name in path:
        record = record.get(name) if isinstance(record, dict) else None
    if record and not isinstance(record, list):
        raise ValueError(f"{'.'.join(path)} is not a list")
    return record or []

"""The JSON in Google's notifications, as far as Rampway reads it, and in its own request."""

import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from rampway.spec.values import LOWER

MAX_BYTES = 1 << 20


class Malformed(Exception):
    """The message can never be understood. The text holds none of its values."""


class Shape(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_unset(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}


class Push(Shape):
    action: str
    digest: str = ""
    tag: str = ""


class _Built(Shape):
    name: str
    digest: str = ""


class _Results(Shape):
    images: list[_Built] = []


class Build(Shape):
    id: str
    status: str
    tags: list[str] = []
    substitutions: dict[str, str] = {}
    results: _Results = _Results()


class _Resource(Shape):
    labels: dict[str, str] = {}


class Incident(Shape):
    incident_id: Annotated[str, Field(min_length=1)]
    state: Annotated[str, LOWER]
    started_at: float
    policy_name: str = ""
    resource: _Resource = _Resource()


class Alert(Shape):
    incident: Incident


class Asked(Shape):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    service: Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]*$"), LOWER]
    action: Annotated[Literal["release", "rollback"], LOWER] = "release"
    image: str | None = None
    release: str | None = None


S = TypeVar("S", bound=Shape)


def decode(shape: type[S], data: bytes) -> S:
    if len(data) > MAX_BYTES:
        raise Malformed(f"it has {len(data)} bytes, and the limit is {MAX_BYTES}")
    try:
        body = json.loads(data)
    except json.JSONDecodeError as error:
        said = f"its data is not JSON: {error}" if data.strip() else "it has no data"
        raise Malformed(said) from None
    except (ValueError, RecursionError):
        raise Malformed("its data is not JSON that can be read") from None
    if not isinstance(body, dict):
        raise Malformed("its data is not a JSON object")
    try:
        return shape.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))[:60]
        if first["type"] == "extra_forbidden":
            said = f"{field} is not one of the fields {', '.join(shape.model_fields)}"
        else:
            said = f"{field}: {first['msg']}"
        raise Malformed(said) from None

"""The fields of the run forms, and the form that a waiting release shows."""

from typing import Annotated, Any, Literal

from prefect.input import RunInput
from pydantic import Field, ValidationError

from rampway.errors import Problem, Refused
from rampway.spec.service import RunService


def field(title: str, help: str) -> Any:
    # Prefect overwrites a parameter's `title` with its name, but keeps this one.
    return Field(description=help, json_schema_extra={"title": title})


ServiceName = Annotated[
    str, field("Service", "As given to `rampway register`; see Rampway Service under Blocks.")
]
AnyService = Annotated[str, field("Service", "A registered service. Empty: all of them.")]
Image = Annotated[str, field("Image", "A full reference, by tag or digest. Empty: the spec's.")]
Env = Annotated[
    dict[str, str],
    field("Environment variables", 'On top of the spec\'s, as {"NAME": "value"}. No secrets.'),
]
Checksum = Annotated[
    str, field("Plan checksum", "From the plan that you read. If it has changed, nothing is done.")
]
Name = Annotated[str, field("Your name", "Kept in the release's history and report.")]
KeepImage = Annotated[
    bool, field("Keep the serving image", "Release the rest of the spec, unless Image is given.")
]
Automatic = Annotated[
    bool,
    field("Unattended", "For schedules and triggers: leave out whatever was rolled back before."),
]


class Answer(RunInput):
    decision: Literal["Go on", "Roll back", "Keep waiting"] = Field("Go on", title="Decision")
    by: str = Field(
        title="Your name",
        description="Kept in the release's history.",
        min_length=1,
        max_length=200,
    )


def overrides_from(image: str, env: dict[str, str]) -> RunService:
    try:
        return RunService.model_validate({"image": image.strip() or None, "env": env})
    except ValidationError as error:
        problems = (
            Problem(one["msg"].removeprefix("Value error, "), field=".".join(map(str, one["loc"])))
            for one in error.errors()
        )
        raise Refused(*problems) from None

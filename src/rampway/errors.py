"""The errors that reach a person, each with its cause and cure."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong, where it is, and how to mend it."""

    cause: str
    cure: str = ""
    file: str | None = None
    line: int | None = None
    field: str | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        said = ": ".join(part for part in (place, self.field, self.cause) if part)
        if not self.cure:
            return said
        return f"{said} {self.cure}" if said.endswith((".", "?")) else f"{said}. {self.cure}"


class RampwayError(Exception):
    """Base of every error that is shown as a message instead of a traceback."""

    exit_code = 1

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(str(problem) for problem in self.problems)


class Refused(RampwayError):
    """Bad input, or a request that cannot be met. Nothing was changed."""

    exit_code = 2


class Failed(RampwayError):
    """Work was begun and could not be finished."""


class Transient(RampwayError):
    """A write met a passing fault and may have landed: look, then try again."""

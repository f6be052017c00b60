"""Time as the pipeline sees it, and the one way to wait for something."""

import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from rampway.errors import Failed, Problem

T = TypeVar("T")


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since the epoch."""

    def sleep(self, seconds: float) -> None: ...


class SystemClock:
    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def poll(
    clock: Clock, look: Callable[[], T | None], *, within: float, every: float = 2
) -> T | None:
    """Call `look` until it answers, or return None after a look begun past the deadline."""
    deadline = clock.now() + within
    pause = min(every, 1.0)
    while True:
        last = clock.now() >= deadline
        if (answer := look()) is not None or last:
            return answer
        clock.sleep(pause)
        pause = min(every, pause * 1.25)


def wait_for(
    clock: Clock, look: Callable[[], T | None], *, what: str, within: float, every: float = 2
) -> T:
    """Like `poll`, but running out of time is a failure."""
    answer = poll(clock, look, within=within, every=every)
    if answer is None:
        raise Failed(
            Problem(
                f"gave up waiting for {what} after {within / 60:g} minutes",
                "Look at it in the Google Cloud console, then run the command again.",
            )
        )
    return answer

"""Compare-and-swap records, in a local folder or in Cloud Storage."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from rampway.errors import Problem, Refused
from rampway.google import Google
from rampway.store.base import Conflict, Store, Stored, StoreUnavailable
from rampway.store.local import LocalStore

__all__ = ["Conflict", "Store", "StoreUnavailable", "Stored", "home", "open_store"]


def home() -> Path:
    """Where this machine keeps its records and reports. It may begin with ~."""
    return Path(os.environ.get("RAMPWAY_HOME") or "~/.rampway")


def open_store(state: str | None, google: Callable[[], Google]) -> Store:
    """Open `gs://BUCKET/PREFIX`, a folder, or by default the one under RAMPWAY_HOME."""
    if not state:
        return LocalStore(home() / "state")
    if match := re.fullmatch(r"(?i:gs)://([a-z0-9][a-z0-9._-]+[a-z0-9])(/.*)?", state):
        from rampway.store.bucket import BucketStore

        return BucketStore(google, match[1], (match[2] or "").strip("/"))
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", state):
        raise Refused(
            Problem(
                f"{state!r} is neither a Cloud Storage location nor a folder",
                "Write gs://BUCKET/PREFIX, with the bucket in lower case, or a folder's path.",
                field="state",
            )
        )
    return LocalStore(Path(state))

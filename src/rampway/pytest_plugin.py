"""The `rampway_sandbox` fixture. pytest finds it wherever Rampway is installed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from rampway.sandbox.handle import Handle


@pytest.fixture
def rampway_sandbox(
    monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["Handle"]:
    """A fresh simulator of Google Cloud and an empty local store, which Rampway now uses.

    Its clock moves only when Rampway waits, so a half-hour canary takes a second or two.
    """
    from rampway.sandbox import Sandbox
    from rampway.sandbox.handle import Handle

    with Sandbox(speed=0) as box:
        monkeypatch.setenv("RAMPWAY_SANDBOX", box.url)
        monkeypatch.setenv("RAMPWAY_HOME", str(tmp_path_factory.mktemp("rampway")))
        yield Handle(box)

"""The `cli` fixture: the real command line, in this process, in the team's folder."""

import json
from dataclasses import dataclass

import pytest

from rampway.cli.app import run
from rampway.flows.server import prefect_api


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="module")
def one_prefect_server():
    """Spares each release of a module the start of its own."""
    with prefect_api(temporary=True), pytest.MonkeyPatch.context() as patch:
        from prefect.settings import PREFECT_API_URL

        patch.setenv("PREFECT_API_URL", PREFECT_API_URL.value())
        yield


@pytest.fixture
def cli(team, monkeypatch, capsys):
    monkeypatch.chdir(team.folder)
    monkeypatch.setenv("RAMPWAY_SANDBOX", team.sandbox.url)
    monkeypatch.setenv("RAMPWAY_HOME", str(team.folder / "home"))

    def command(*words, write_spec=True):
        if write_spec:
            assert team.path.is_file()
        capsys.readouterr()
        code = run([str(word) for word in words])
        return Ran(code, *capsys.readouterr())

    return command

"""Everything that was read from Google for one plan."""

from dataclasses import dataclass, field

from rampway.api import Backend, Config, ConfigFile
from rampway.plan.fields import Json
from rampway.plan.live import LiveService
from rampway.plan.model import Baked
from rampway.plan.pins import Pins


@dataclass(frozen=True)
class LiveApi:
    backend: Backend
    config: Config
    """The spec's document, rendered."""
    espv2: str
    account: str
    baked: Baked | None = None
    exists: bool = False
    enabled: bool = False
    active_config: str | None = None
    files: tuple[ConfigFile, ...] | None = None
    """Of the config that the gateway serves, unless `baked` shows it to be the wanted one."""
    controllers: frozenset[str] = frozenset()
    account_exists: bool = True
    declared_is_live: bool = False
    """Whether the document's own host is another Endpoints service of this project."""


@dataclass(frozen=True)
class LiveDomain:
    name: str
    mapping: Json | None = None
    zone: Json | None = None
    records: tuple[Json, ...] = ()


@dataclass(frozen=True)
class Survey:
    pins: Pins
    backend: LiveService
    gateway: LiveService | None = None
    api: LiveApi | None = None
    domains: dict[str, LiveDomain] = field(default_factory=dict)
    verified: tuple[str, ...] | None = None
    """The caller's domains; None if they were not asked for."""

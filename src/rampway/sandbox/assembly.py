"""The modules that make up the sandbox."""

from collections.abc import Callable

from rampway.sandbox.router import Router
from rampway.sandbox.world import World

MODULES: list[Callable[[Router, World], None]] = []


def assemble(world: World) -> Router:
    router = Router(world)
    for install in MODULES:
        install(router, world)
    return router

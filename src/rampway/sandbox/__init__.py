"""A simulator of the Google Cloud APIs that a release uses, at the level of their REST wire format.

    with Sandbox(speed=0) as box:
        ...  # point clients at box.url

Adding an API
    Write `install(router, world)` and list it in `assembly.MODULES`. Keep state in an object that
    `install` makes, or in `world.part(Class)`, which builds `Class(world)` once for all modules.
    `router.add` takes handlers from a `wire.Request` to a dict or a `wire.Reply`; they refuse by
    raising `wire.ApiError`. Paths under /sandbox/ are controls: never logged, faulted or observed.
    `wire.page` pages a list.

Time
    Handlers run one at a time, and `world.now` stands still during each. What happens later is
    scheduled with `world.after(name, action)`, for a duration declared in `world.durations`.
    Draw from `world.random` only. A behaviour that Google leaves undocumented is a switch,
    declared in `world.switches`. Code outside a handler works inside `with world.turn():`.

Access
    `router.add(api=, permission=)` covers the common case. `world.access` has the rest: `require`
    and `require_act_as` for the caller, `allows` for any member, and the policies. Roles are in
    `roles.ROLES`; `world.project(...)` has a project's number, APIs and default account.

Images
    `world.images.find(reference)` and `.push(reference, files=, env=, base=)`. An ESPv2 image has
    `espv2` set, and a baked config is one of its `files`.

Data plane
    `world.hooks` (see `hooks`) lets a module give a Host to a service, and run a proxy as a
    revision, for real requests and for modelled users.
"""

from rampway.sandbox.server import Sandbox

__all__ = ["Sandbox"]

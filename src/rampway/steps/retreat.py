"""Carrying out a rollback. It needs no lease, no store and no Prefect, and can be run again."""

from functools import partial

from rampway.errors import Failed, Problem
from rampway.google.quota import urgently
from rampway.plan.fields import Json, flatten
from rampway.plan.meaning import differing
from rampway.plan.pins import Pins
from rampway.plan.sequence import SETTLE
from rampway.plan.stamp import Edit, Stamp, stamp_of
from rampway.plan.traffic import Traffic, short_name
from rampway.rollout.order import Order, Way
from rampway.rollout.ownership import unpinned
from rampway.steps import cloudrun
from rampway.steps.retention import discard
from rampway.steps.retry import retrying
from rampway.steps.rollouts import roll_out
from rampway.steps.site import Site


class Retreat:
    def __init__(self, site: Site, order: Order) -> None:
        self._site, self._google, self._order = site, site.google, order
        self.notes: list[str] = []
        """What a person should know of, such as another writer's change being overridden."""

    @urgently()
    def run(self) -> None:
        ways, again = self._order.ways, partial(retrying, self._site.clock)
        for index, way in enumerate(ways):
            moved = again(partial(self._return_traffic, way))
            for later in ways[index + 1 :]:
                again(partial(self._fence, later))
            self._verify(way)
            if moved and way is not ways[-1]:
                # Until requests follow, the newer gateway would meet the older backend.
                self._site.clock.sleep(SETTLE)
        again(self._return_config)
        for way in ways:
            again(partial(self._return_access, way))
            again(partial(self._close, way))
            if way.discard:
                again(partial(discard, self._site, way.name, way.discard))

    def _open(self, way: Way) -> tuple[Json, Stamp] | None:
        """The service and its next stamp, unless this rollback has no more business there."""
        service, order = self._google.run.service(way.name), self._order
        if service is None:
            return None
        old = stamp_of(service) or Stamp()
        ours = old.release == order.release
        finished = old.state in ("rolled_back", "failed") and old.back.traffic == way.target.traffic
        if finished if ours else old.started > order.started:
            return None
        return service, Stamp(
            release=order.release,
            started=order.started,
            store=old.store if ours else self._site.journal.store.location,
            state="rolling_back",
            made=old.made if ours else [],
            follows=way.follows,
            back=way.target,
            ledger=old.ledger,
        )

    def _return_traffic(self, way: Way) -> bool:
        if not way.target.traffic.split or not (opened := self._open(way)):
            self._fence(way)
            return False
        service, stamp = opened
        old, serving = stamp_of(service), Traffic.serving(service)
        self._own_up(way, service)
        wanted = Traffic(split=way.target.traffic.split, tags=serving.tags)
        cloudrun.write(self._google, service, stamp, wanted)
        self._site.say(f"{way.name}: traffic goes back to {wanted}")
        # An earlier attempt may have moved it a moment ago.
        return serving.split != wanted.split or bool(old and old.state == "rolling_back")

    def _fence(self, way: Way) -> None:
        """Stop the release's driver from moving this service's traffic in the meantime."""
        if opened := self._open(way):
            service, stamp = opened
            self._own_up(way, service)
            cloudrun.write(self._google, service, stamp, Traffic.intended(service))

    def _verify(self, way: Way) -> None:
        if not way.target.traffic.split or not self._open(way):
            return
        wanted = Traffic(split=way.target.traffic.split)
        look = partial(self._google.run.service, way.name)
        if failure := cloudrun.await_traffic(self._google, way.name, wanted, look, tags=False):
            cause = f"ROLLBACK FAILED: {way.name} does not serve {wanted}. {failure}"
            cure = "Run `rampway rollback` again, or choose another target with --to."
            raise Failed(Problem(cause, cure))

    def _return_config(self) -> None:
        for way in self._order.ways:
            name, config_id = way.target.endpoints_name, way.target.config_id
            if name and config_id and self._open(way):
                roll_out(self._google, name, config_id)
                self._site.say(f"{name}: config {config_id} is rolled out")
                return

    def _return_access(self, way: Way) -> None:
        if (way.grant or way.revoke) and self._open(way):
            self._google.run.change_invokers(way.name, add=way.grant, remove=way.revoke)

    def _close(self, way: Way) -> None:
        """Restore the template, so that no other tool builds on the bad one, and untag."""
        look = partial(self._google.run.service, way.name)
        if self._open(way):
            # The newest revision has a name only once Cloud Run has caught up.
            cloudrun.settled(self._google, way.name, look)
        if opened := self._open(way):
            service, stamp = opened
            stamp.ledger = way.target.ledger
            if way.target.traffic.split:
                self._restore(way, service, stamp)
            else:
                stamp.state, stamp.unproven = "failed", Traffic.serving(service).main
                cloudrun.write(self._google, service, stamp, Traffic.intended(service))
        if look():
            cloudrun.settled(self._google, way.name, look)

    def _restore(self, way: Way, service: Json, stamp: Stamp) -> None:
        stamp.state = "rolled_back"
        self._own_up(way, service)
        template = self._template(way, service)
        traffic = Traffic(split=way.target.traffic.split, tags=Traffic.serving(service).tags)
        traffic = traffic.without_our_tags()
        now = flatten(service)
        settings: list[Edit] = [edit for edit in way.settings if now.get(edit.path) != edit.after]
        if template is None:
            traffic = unpinned(traffic, way.follows, service)
        cloudrun.write(self._google, service, stamp, traffic, template=template, settings=settings)

    def _template(self, way: Way, service: Json) -> Json | None:
        if way.template is None:
            return None
        stored, wanted = (flatten({"template": one}) for one in (service["template"], way.template))
        if not differing(stored, wanted, Pins(self._google.project, "")):
            return None
        latest = short_name(service.get("latestCreatedRevision", ""))
        if way.latest in (None, latest):
            return way.template
        if not self._order.by_person:
            self._note(f"Another writer's template ({latest}) is kept, with no traffic.")
            return None
        self._note(f"This overrides another writer's template on {way.name} ({latest}).")
        return way.template

    def _own_up(self, way: Way, service: Json) -> None:
        stamp, intent = stamp_of(service), Traffic.intended(service)
        expected = stamp.traffic if stamp else way.follows
        if way.target.traffic.split and intent != expected:
            self._note(f"This overrides another writer's traffic on {way.name} ({intent}).")

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self._site.say(text)

"""The listener: a thread for each subscription, one for rollbacks, and the caller's for releases."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from rampway.errors import RampwayError, Transient
from rampway.spec.bundle import Bundle
from rampway.steps.site import Site
from rampway.triggers.dispatch import Carrier, Dispatcher
from rampway.triggers.intake import Intake
from rampway.triggers.mailbox import Mailbox

# Real seconds.
_AFTER_EMPTY_PULL = 1.0
_LOOK_EVERY = 5.0
_LONGEST_PAUSE = 30.0
_MOST_BATCHES = 50

_log = logging.getLogger(__name__)


class Listener:
    def __init__(self, site: Site, carrier: Carrier, load: Callable[[], Bundle]) -> None:
        self._site = site
        self.mailbox = Mailbox(site)
        self.dispatcher = Dispatcher(site, self.mailbox, carrier, load)
        kinds = sorted(site.spec.triggers.rules, key=lambda kind: kind != "alert")
        self.intakes = [Intake(site, self.mailbox, kind) for kind in kinds]
        self._stopping = threading.Event()
        self._to_undo, self._to_release = threading.Event(), threading.Event()

    def create(self) -> None:
        for intake in self.intakes:
            intake.create()

    def drain(self) -> None:
        """Take in the backlog, so that of all the images in it only the newest is released."""
        for intake in self.intakes:
            for _ in range(_MOST_BATCHES):
                if not self._receive(intake, wait=False):
                    break

    def run(self, *, once: bool = False) -> None:
        """Until `stop`; with `once`, until there is only waiting to do, or an error."""
        self.mailbox.read()
        guard = self._spawn(self._undo, self._to_undo, _LOOK_EVERY)
        try:
            try:
                self.drain()
            except Transient:
                if once:
                    raise
            for intake in self.intakes:
                self._site.say(f"Listening to {intake.subscription}")
                receive = partial(self._receive, intake, wait=True)
                self._spawn(receive, threading.Event(), _AFTER_EMPTY_PULL)
            if not once:
                self._keep_at(self.dispatcher.step, self._to_release, _LOOK_EVERY)
            else:
                while self._undo() or self.dispatcher.step():
                    pass
        finally:
            self.stop()
            guard.join()  # A rollback is not left half done.

    def stop(self) -> None:
        for event in (self._stopping, self._to_undo, self._to_release):
            event.set()

    def _receive(self, intake: Intake, *, wait: bool) -> bool:
        if received := intake.receive(wait=wait):
            self._to_undo.set()
            self._to_release.set()
        return received > 0

    def _undo(self) -> bool:
        if undid := self.dispatcher.undo():
            self._to_release.set()
        return undid

    def _spawn(
        self, work: Callable[[], bool], wake: threading.Event, pause: float
    ) -> threading.Thread:
        thread = threading.Thread(target=self._keep_at, args=(work, wake, pause), daemon=True)
        thread.start()
        return thread

    def _keep_at(self, work: Callable[[], bool], wake: threading.Event, pause: float) -> None:
        """`work` says whether it got anything done. No error ends the loop."""
        failures = 0
        while not self._stopping.is_set():
            wake.clear()
            try:
                idle, failures = not work(), 0
            except Exception as error:
                if self._stopping.is_set():
                    return
                failures += 1
                again_in = min(2.0 ** min(failures, 10), _LONGEST_PAUSE)
                if not isinstance(error, RampwayError):
                    _log.exception("The listener met an error that it did not expect")
                self._site.say(f"Trying again in {again_in:.0f} s: {error}")
                self._stopping.wait(again_in)
            else:
                if idle and not self._stopping.is_set():
                    wake.wait(pause)

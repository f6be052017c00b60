"""A team's own checks, as a spec would name them."""

import asyncio

seen = []


def smoke(candidate):
    seen.append((candidate.percent, candidate.revision))
    assert candidate.revision.encode() in candidate.get("/").body


def fails_at_half(candidate):
    assert candidate.percent < 50, "the basket is empty"


def broken(candidate):
    raise KeyError("no such setting")


def cut_off(candidate):
    raise asyncio.CancelledError

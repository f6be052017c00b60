"""The gates on errors and on rejections."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Literal

from rampway.gates import bound, harm
from rampway.gates.bound import Row
from rampway.gates.pairs import Pair
from rampway.gates.settings import RateGate
from rampway.gates.verdict import Outcome, Verdict, duration, share_of

Kind = Literal["errors", "rejections"]
ANSWERS = {"errors": "5xx", "rejections": "401, 403, 404 or 405"}

_NEGLIGIBLE = 0.2  # of the margin: a smaller rise is not harm, however certain


def judge_rate(kind: Kind, pairs: Sequence[Pair], gate: RateGate) -> Verdict:
    def verdict(outcome: Outcome, sentence: str, *, suspect: bool = False) -> Verdict:
        return Verdict(kind, outcome, gate.mode == "report", sentence, suspect)

    count, margin = attrgetter(kind), gate.margin / 100
    rows = [
        (count(p.candidate), p.candidate.requests, count(p.stable), p.stable.requests)
        for p in pairs
    ]
    did = f"answered {ANSWERS[kind]} to"
    proofs = [
        harm.first_collapse(
            pairs, [(row[0], row[2]) for row in rows], margin, harm.BUDGET[f"{kind} collapse"]
        ),
        first_rise(pairs, rows, margin * _NEGLIGIBLE, harm.BUDGET[kind]),
    ]
    if proof := min(filter(None, proofs), key=attrgetter("stop"), default=None):
        return verdict(Outcome.FAIL, f"{describe(did, pairs[proof], rows[proof])}: it is worse.")
    facts = describe(did, pairs, rows)
    rates = bound.compare(pairs, rows)
    if rates is None:
        return verdict(Outcome.NOT_ENOUGH_EVIDENCE, f"{facts}.")
    rise = bound.allowance(rates.stable, margin)
    points = f"a rise of {rise * 100:.2f} points"
    if bound.rate_support(rates, rise) >= bound.PROOF:
        return verdict(Outcome.PASS, f"{facts}: {points} is ruled out.")
    if bound.rate_interval(rates)[0] > rise:
        sentence = f"{facts}: it looks worse, but that may yet pass."
        return verdict(Outcome.NOT_ENOUGH_EVIDENCE, sentence, suspect=True)
    return verdict(Outcome.NOT_ENOUGH_EVIDENCE, f"{facts}: {points} is not yet ruled out.")


def first_rise(
    pairs: Sequence[Pair], rows: Sequence[Row], negligible: float, alpha: float
) -> slice | None:
    """The pairs that first prove a rate above the tolerated multiple of stable's + `negligible`."""
    if not any(bad > negligible * size for bad, size, _, _ in rows):
        return None
    evidence = (
        harm.count_evidence(bad, size, stable_bad + negligible * stable_size, stable_size)
        for bad, size, stable_bad, stable_size in rows
    )
    return harm.first_shift(pairs, evidence, alpha)


def describe(did: str, pairs: Sequence[Pair], rows: Sequence[Row]) -> str:
    """The counts and the interval, as a sentence without its end."""
    bad, size, _, _ = map(sum, zip(*rows, strict=True))
    opening = (
        f"In {duration(sum(pair.minutes for pair in pairs))} "
        f"the candidate {did} {share_of(bad, size)}"
    )
    rates = bound.compare(pairs, rows)
    if rates is None:
        return f"{opening}, with no request to the stable revision to compare"
    shared = [row for pair, row in zip(pairs, rows, strict=True) if pair.concurrent]
    _, _, stable_bad, stable_size = map(sum, zip(*(shared or rows[-1:]), strict=True))
    low, high = bound.rate_interval(rates)
    return (
        f"{opening} against {share_of(stable_bad, stable_size)} on the stable revision"
        f"{'' if shared else ' earlier'}, a difference of {rates.difference * 100:+.2f} points "
        f"(95% interval {low * 100:+.2f} to {high * 100:+.2f})"
    )

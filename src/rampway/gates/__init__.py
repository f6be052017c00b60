"""Health gates: counts in, verdicts out. Nothing here reads, writes or waits."""

from rampway.gates.counts import (
    LAG,
    REJECTION_CODES,
    Counts,
    Histogram,
    Minute,
    bounded,
    histogram,
    without_probes,
)
from rampway.gates.limits import judge_metric
from rampway.gates.outlook import Forecast, forecast
from rampway.gates.recent import assess_recent
from rampway.gates.settings import GateSettings, MetricGate
from rampway.gates.stage import assess, stage_ready
from rampway.gates.verdict import Outcome, Verdict

__all__ = [
    "LAG",
    "REJECTION_CODES",
    "Counts",
    "Forecast",
    "GateSettings",
    "Histogram",
    "MetricGate",
    "Minute",
    "Outcome",
    "Verdict",
    "assess",
    "assess_recent",
    "bounded",
    "forecast",
    "histogram",
    "judge_metric",
    "stage_ready",
    "without_probes",
]

"""A release's report, as one HTML page and as Markdown. Event times are Unix times."""

import base64
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from html import escape

from rampway.gates.chart import chart
from rampway.gates.counts import Minute
from rampway.gates.verdict import Verdict

_NO_CHART = "No minute of traffic has settled, so there is nothing to chart."
_STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#222;background:#fff;max-width:860px;
margin:2rem auto;padding:0 1rem;overflow-wrap:break-word}
h1{font-size:1.6rem}h2{font-size:1.15rem;margin-top:1.8rem}
table{border-collapse:collapse;width:100%}
th,td{text-align:left;vertical-align:top;padding:.35rem 1rem .35rem 0;border-top:1px solid #e4e4e4}
td:last-child{width:70%;padding-right:0;overflow-wrap:anywhere}
figure{margin:0;overflow-x:auto}svg{width:100%;min-width:640px}
.pass{color:#00694d}.fail{color:#b3261e}.not_enough_evidence,.cannot_measure{color:#7a5900}
"""


def html_report(
    title: str,
    facts: Sequence[tuple[str, str]],
    minutes: Sequence[Minute],
    verdicts: Sequence[Verdict],
    events: Sequence[tuple[float, str]],
) -> str:
    """A page that loads nothing and runs no script."""
    events = sorted(events, key=lambda event: event[0])
    fact_rows = "".join(f"<tr><th>{escape(k)}</th><td>{escape(v)}</td></tr>" for k, v in facts)
    body = [f"<h1>{escape(title)}</h1><table>{fact_rows}</table>"]
    if verdicts:
        rows = "".join(
            f'<tr><th>{escape(v.gate)}</th><td><b class="{v.outcome}">{_outcome(v)}</b></td>'
            f"<td>{escape(v.sentence)}</td></tr>"
            for v in verdicts
        )
        body.append(f"<h2>Gates</h2><table>{rows}</table>")
    picture = chart(minutes, [time for time, _ in events]) if minutes else _NO_CHART
    body.append(f"<h2>Traffic</h2><figure>{picture}</figure>")
    if events:
        rows = "".join(
            f"<tr><th>{number}</th><td>{_clock(time)}</td><td>{escape(text)}</td></tr>"
            for number, (time, text) in enumerate(events, 1)
        )
        body.append(f"<h2>Events</h2><table>{rows}</table>")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body>{''.join(body)}</body></html>\n"
    )


def markdown_report(
    title: str,
    facts: Sequence[tuple[str, str]],
    minutes: Sequence[Minute],
    verdicts: Sequence[Verdict],
    events: Sequence[tuple[float, str]],
) -> str:
    """The same report, with the chart as a `data:` image."""
    events = sorted(events, key=lambda event: event[0])
    blocks = [f"# {literal(title)}"]
    if facts:
        blocks.append("\n".join(f"- **{literal(k)}:** {literal(v)}" for k, v in facts))
    if verdicts:
        rows = [f"| {literal(v.gate)} | {_outcome(v)} | {literal(v.sentence)} |" for v in verdicts]
        blocks += ["## Gates", "\n".join(["| Gate | Verdict | Why |", "|---|---|---|", *rows])]
    picture = _NO_CHART
    if minutes:
        image = base64.b64encode(chart(minutes, [time for time, _ in events]).encode()).decode()
        picture = f"![Traffic share, errors and latency](data:image/svg+xml;base64,{image})"
    blocks += ["## Traffic", picture]
    if events:
        rows = [f"{n}. {_clock(time)}: {literal(text)}" for n, (time, text) in enumerate(events, 1)]
        blocks += ["## Events", "\n".join(rows)]
    return "\n\n".join(blocks) + "\n"


def _outcome(verdict: Verdict) -> str:
    return verdict.outcome.replace("_", " ") + (" (report only)" if verdict.report_only else "")


def _clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def literal(text: str) -> str:
    """One line in which nothing is Markdown or HTML."""
    return re.sub(r"[\\`*_\[\]|~#$]", r"\\\g<0>", escape(" ".join(text.split()), quote=False))

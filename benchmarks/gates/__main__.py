"""Rampway's gates beside five peers' rules: python -m benchmarks.gates"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

from benchmarks.gates import tables
from benchmarks.gates.peers import DOCUMENTED, TUNABLE
from benchmarks.gates.shipped import rampway
from benchmarks.gates.tables import Cell, Scores
from benchmarks.gates.traffic import Grid, Results, Scenario, Traffic

Service = dict[Cell, Traffic]

DEAD = Scenario("dead", extra_errors=1)
SCENARIOS = (
    Scenario("steady errors"),
    Scenario("shared outage", noise="outage"),
    Scenario("wandering errors", noise="wander"),
    Scenario("+2 points", extra_errors=0.02),
    Scenario("+0.5 points", extra_errors=0.005),
    DEAD,
    Scenario("steady latency", latency=True),
    Scenario("shared slowness", latency=True, noise="outage"),
    Scenario("wandering latency", latency=True, noise="wander"),
    Scenario("cold starts", latency=True, noise="cold"),
    Scenario("doubled latency", latency=True, slowdown=2),
)
MAIN = Grid("main")
OTHER_SHAPES = (
    Grid("Bursty, daily cycle", bursty=True),
    Grid("Other rates", (2, 20, 2000), (0.0003, 0.01, 0.05), (0.1, 1.0, 1.4)),
    Grid("1/10/25/50%, 3 minutes each", stages=((1, 3), (10, 3), (25, 3), (50, 3))),
    Grid("Wander of shape 1", wander_shape=1),
    Grid("Wander that lasts 3 minutes", wander_minutes=3),
    Grid("Wander that lasts 10 minutes", wander_minutes=10),
)


def services(grid: Grid, runs: int, seed: int) -> Iterator[Service]:
    """Each simulated service, under every scenario that concerns it."""
    for latency, levels in ((False, grid.error_rates), (True, grid.spreads)):
        for rate in grid.rates:
            for level in levels:
                yield {
                    Cell(scenario, rate, level): Traffic(grid, scenario, rate, level, runs, seed)
                    for scenario in SCENARIOS
                    if scenario.latency == latency
                }


def best_setting(options: Scores) -> Scores:
    """With hindsight, the one setting that gets this service's releases right most often."""
    loss = sum(tables.wrong_share(cell, results) for cell, results in options.items())
    harm = sum(r.failed_requests.mean(axis=1) for c, r in options.items() if not c.scenario.healthy)
    best = min(range(len(loss)), key=lambda index: (loss[index], harm[index]))
    return {cell: results.of_setting(best) for cell, results in options.items()}


def alone(service: Service) -> dict[str, Scores]:
    return {"Rampway": {cell: rampway(traffic) for cell, traffic in service.items()}}


def everyone(service: Service) -> dict[str, Scores]:
    scores = alone(service)
    scores["Rampway, metrics alone"] = {
        cell: rampway(t, logs=False) for cell, t in service.items() if cell.scenario == DEAD
    }
    for name, peer in DOCUMENTED.items():
        scores[name] = {cell: peer(traffic) for cell, traffic in service.items()}
    for name, options in TUNABLE.items():
        tried = {cell: Results.stack(options(traffic)) for cell, traffic in service.items()}
        scores[f"{name}, tuned"] = best_setting(tried)
    return scores


def over_grid(
    score: Callable[[Service], dict[str, Scores]], grid: Grid, runs: int, seed: int
) -> dict[str, Scores]:
    """Each service has its own seed, so the number of cores changes no figure."""
    merged: dict[str, Scores] = defaultdict(dict)
    with ProcessPoolExecutor() as pool:
        for part in pool.map(score, services(grid, runs, seed)):
            for name, scores in part.items():
                merged[name] |= scores
    return merged


def against_peers(runs: int, seed: int) -> None:
    pulled = over_grid(everyone, MAIN, runs, seed)
    ours = pulled["Rampway"]
    documented = {name: pulled[name] for name in DOCUMENTED}
    tuned = {name: pulled[f"{name}, tuned"] for name in TUNABLE}
    peers = {name: scores for name, scores in pulled.items() if not name.startswith("Rampway")}
    rows = tables.measures(SCENARIOS)
    show("Peers at documented settings", tables.summary(rows, {"Rampway": ours} | documented))
    show("Peers tuned for each cell", tables.summary(rows, {"Rampway": ours} | tuned))
    show(
        "Failed requests before a dead release is pulled", tables.dead_releases(MAIN.rates, pulled)
    )
    show("Cells where a peer wins", tables.cell_by_cell(ours, peers))


def other_shapes(runs: int, seed: int) -> None:
    scores = {grid.name: over_grid(alone, grid, runs, seed)["Rampway"] for grid in OTHER_SHAPES}
    show("Rampway on other shapes", tables.summary(tables.measures(SCENARIOS), scores))


def show(title: str, table: str) -> None:
    print(f"### {title}\n\n{table}\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, help="releases for each cell and scenario")
    parser.add_argument("--other-shapes", action="store_true", help="Rampway alone, off the grid")
    arguments = parser.parse_args()
    if arguments.other_shapes:
        other_shapes(arguments.runs or 10, arguments.seed)
    else:
        against_peers(arguments.runs or 40, arguments.seed)

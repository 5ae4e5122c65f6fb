"""What a search really gains, beside keeping the best score that was observed.

A program is a number, its true score. The scripted mutator adds a normal step to it, and a run adds normal noise.
The search, its estimates and its confirmation are the product's; only sandboxes and files are left out.
`--real N` also runs N searches of each kind through sandboxes and Prefect.
"""

import argparse
import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from research import Budget, Climber, Problem
from research.climb.confirmation import Confirmation
from research.climb.evaluator import GateResult
from research.climb.journal import Node, State
from research.climb.objective import Objective
from research.climb.pace import Pace
from research.climb.search import Search
from research.climb.strategy import Strategy
from research.climb.verdict import conclude
from research.execution.run import SandboxResult
from research.flows.climb_flow import step
from research.spec.hypothesis import Shared
from research.workspace.layers import File

DESIGN = Shared(scenarios={"id": "main", "command": ["true"]}, metrics="score")


@dataclass(frozen=True)
class World:
    step: float
    noise: float
    drift: float = 0
    coin: float = 0
    """The chance of passing, if a run only passes or fails."""
    stated: bool = False
    """The baseline is its true score, not the first draft."""

    def mutate(self, value, chance):
        return value + chance.gauss(self.drift, self.step)

    def observe(self, value, chance):
        return float(chance.random() < self.coin) if self.coin else value + chance.gauss(0, self.noise)


class Simulated:
    """Stands in for the agent, the sandbox and the store."""

    baseline = None

    def __init__(self, world, seed):
        self.world, self.chance = world, random.Random(f"world {seed}")

    def prepare(self, action, state):
        value = (
            self.world.mutate(truth(state.node(action.target_id)), self.chance) if action.target_id else 0.0
        )
        files = {"solution.py": File("file", f"{value!r} # {len(state.nodes)}".encode())}
        return lambda *_: (Node("", action.operator, action.target_id, files=files), [])

    def run(self, node, slot, send, **_):
        score = self.world.observe(truth(node), self.chance)
        result = SandboxResult(status="ok", started_at=0, host="", metrics={"score": score})
        return result.model_dump() | dict(slot) | {"scenario": "main"}

    def score(self, row, *, final, **labels):
        return [row | labels]

    def check(self, node):
        return GateResult()

    def add(self, table, rows): ...

    def flush(self, *, now=False): ...

    def write_candidates(self): ...


class Unchecked:
    """The inspector of a script that has no check."""

    needs_one_seed, checked = False, ()

    def note(self, node, rows): ...

    def check(self, node, send): ...

    def suspicion(self, *_): ...


def truth(node):
    return float(node.source.split()[0])


def ours(world, seed, evaluations=200):
    """The true gain, the verdict and the reported score."""
    parts, strategy = Simulated(world, seed), Strategy()
    pace = Pace(Budget(evaluations=evaluations), arms=2 - world.stated, attempt=1)
    objective = Objective(DESIGN, has_holdout=False)
    search = Search(
        "simulated",
        State(True, seed, strategy.kinds),
        strategy,
        pace,
        parts,
        parts,
        Unchecked(),
        objective,
        parts,
    )
    while step(search, None, as_tasks=False):
        pass
    confirmation = Confirmation(search, DESIGN, world.coin if world.stated else None)
    while rounds := confirmation.next_rounds():
        confirmation.run(rounds[0], None)
    assert search.evaluations <= evaluations
    found, _ = conclude(confirmation)
    return truth(confirmation.best), found.verdict, found.mean_treatment


def real(world, seed, evaluations=200):
    chance = random.Random(f"world {seed}")

    def mutator(prompt, workdir):
        path = workdir / "solution.py"
        value = world.mutate(float(path.read_text().split()[2]), chance) if path.exists() else 0.0
        path.write_text(f"x = {value!r} # {chance.random()}\nopen('x', 'w').write(repr(x))\n")

    noise = random.Random(f"noise {seed}")
    problem = Problem(
        "walk", score=lambda run: world.observe(float((run / "x").read_text()), noise), output="x"
    )
    with tempfile.TemporaryDirectory() as folder:
        budget = Budget(evaluations=evaluations)
        result = Climber().search(problem, budget, agent=mutator, seed=seed, results_dir=Path(folder)).result
    return float(result.solution.split()[2]), result.verdict, result.score


def keep_the_best(world, seed, replicates, evaluations=200):
    chance = random.Random(f"world {seed}")

    def measure(value):
        return statistics.fmean(world.observe(value, chance) for _ in range(replicates))

    best, record = 0.0, measure(0.0)
    for _ in range(evaluations // replicates - 1):
        child = world.mutate(best, chance)
        if (seen := measure(child)) > record:
            best, record = child, seen
    return best


WORLDS = {
    "pure noise": World(0, 1),
    "pure noise, pass or fail": World(0, 0, coin=0.5),
    "pure noise, a stated baseline": World(0, 1, stated=True),
    "passes 9 times in 10, a stated baseline": World(0, 0, coin=0.9, stated=True),
    "noise twice a step's spread": World(1, 2),
    "the same, steps harmful by 0.5 on average": World(1, 2, -0.5),
    "noise as large as a step's spread": World(1, 1),
    "noise four times a step's spread": World(1, 4),
    "no noise": World(1, 0),
}


def show(name, world, outcomes):
    gains = [gain for gain, _, _ in outcomes]
    winners = sum(verdict == "winner" for _, verdict, _ in outcomes) / len(outcomes)
    bias = statistics.fmean(score - gain - world.coin for gain, _, score in outcomes)
    rivals = [statistics.fmean(keep_the_best(world, seed, n) for seed in range(1000)) for n in (1, 3)]
    error = statistics.stdev(gains) / len(gains) ** 0.5
    ratio = f"{statistics.fmean(gains) / max(rivals):.2f}x" if world.step else ""
    cells = [name, len(gains), f"{winners:.1%}", f"{statistics.fmean(gains):.1f} ± {error:.1f}"]
    print(
        "|",
        " | ".join(map(str, [*cells, *(f"{r:.1f}" for r in rivals), ratio, f"{bias:+.2f}"])),
        "|",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=300)
    parser.add_argument("--real", type=int, default=0)
    given, began = parser.parse_args(), time.monotonic()
    print(
        "| world | searches | winners | true gain | keep the best | of 3 replicates | ratio | reported minus true |"
    )
    with ProcessPoolExecutor() as pool:
        for name, world in WORLDS.items() if given.seeds else ():
            show(name, world, list(pool.map(ours, [world] * given.seeds, range(given.seeds), chunksize=10)))
    for name in ("pure noise", "noise twice a step's spread", "no noise") if given.real else ():
        show(f"{name}, in sandboxes", WORLDS[name], [real(WORLDS[name], seed) for seed in range(given.real)])
    print(f"{time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()

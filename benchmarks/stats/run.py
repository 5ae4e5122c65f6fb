"""How right and how cheap the verdicts are, measured through `simulate`. Prints Markdown tables.

python benchmarks/stats/run.py [--sweeps 2000] [SECTION ...]
"""

import argparse
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import geometric_mean, median
from typing import TypeAlias

from fixed_design import DesignSearch
from noises import NORMAL, ONE_ARM_SKEWED, POSITIVE, PROMISED, Noise
from sweeps import Tally, tally, tally_scenarios

from research.stats import simulate

Rows: TypeAlias = Iterator[Sequence[object]]
"""The heading, then the rows."""

TUNED_ON = [(20, (2, 2)), (50, (2, 2, 2)), (100, (1.5, 2, 3, 4)), (200, (2,) * 5)]
NOT_TUNED_ON = [
    (20, (1.5, 1.5)),
    (25, (1.7, 2.3, 3.3)),
    (40, (2.7, 2.7)),
    (40, (4, 4, 4)),
    (75, (1.6, 1.9, 2.2, 3.6)),
    (150, (1.8, 2.6, 3.8)),
]
MOST_POWER = 0.999
"""The fixed design is never asked for more, because its own simulation cannot resolve that."""
COST_HEADING = ("power", "runs", "usual design", "ratio", "shared baseline", "ratio")


def percent(count: float, total: float = 1) -> str:
    return f"{100 * count / total:.1f}%"


def ratios(noise: Noise, real: Sequence[float], size: int, ours: Tally) -> tuple[list[float], list[str]]:
    """Against both fixed designs at our power, with the cells for `COST_HEADING`."""
    found, cells = [], [percent(ours.power), f"{ours.mean_runs:.0f}"]
    for shared in (False, True):
        design = DesignSearch(noise, real, size, shared=shared).cheapest(min(ours.power, MOST_POWER))
        if design is None:
            raise SystemExit(
                f"no fixed design reaches a power of {ours.power}: raise the limits of its search"
            )
        found.append(design.runs / ours.mean_runs)
        cells += [f"{design.runs} (r={design.r}, k={design.k}, n={design.n})", f"{found[-1]:.2f}"]
    return found, cells


def coverage(tallies: Iterable[Tally]) -> str:
    return percent(min(result.covered / result.intervals for result in tallies))


def by_noise(sweeps: int) -> Rows:
    """False winners among 1, 4 and 20 useless changes, then a queue of 20 with two gains of 2 sd."""
    yield ("noise", "1", "4", "20", "18 + 2 real", "lowest coverage", "contradictions", *COST_HEADING)
    for noise in PROMISED:
        real = (min(2, noise.largest_effect),) * 2
        results = [*(tally(noise, (), size, sweeps) for size in (1, 4, 20)), tally(noise, real, 20, sweeps)]
        yield (
            noise.name,
            *(percent(result.false_winners, sweeps) for result in results),
            coverage(results),
            sum(result.contradictions for result in results),
            *ratios(noise, real, 20, results[-1])[1],
        )


def positive(sweeps: int) -> Rows:
    """Positive quantities, as in `by_noise`. Coverage also counts a change that is 5 times as good."""
    coverages = ("lowest coverage: ratio", "difference")
    yield ("noise", "1", "4", "20", "18 + 2 real", *coverages, "contradictions", "power", "runs")
    for noise in POSITIVE:
        results = [*(tally(noise, (), size, sweeps) for size in (1, 4, 20)), tally(noise, (2, 2), 20, sweeps)]
        fivefold = noise.level * (4 if noise.sign > 0 else 0.8) / noise.unit
        every = [*results, tally(noise, (fivefold,), 1, sweeps)]
        yield (
            noise.name,
            *(percent(result.false_winners, sweeps) for result in results),
            percent(min(result.ratios_covered / result.ratios for result in every)),
            coverage(every),
            sum(result.contradictions for result in every),
            percent(results[-1].power),
            f"{results[-1].mean_runs:.0f}",
        )


def scenarios(sweeps: int) -> Rows:
    """The geometric mean of several log-normal times, for one change."""
    yield ("ratios", "noise", "false winners", "coverage", "power", "runs")
    for times, spreads in (
        ((1, 1), (0.05, 0.05)),
        ((1, 1, 1, 1), (0.01, 0.05, 0.1, 0.5)),
        ((0.34, 1), (0.05, 0.05)),
        ((0.01, 1), (0.3, 0.05)),
        ((0.9, 0.9, 0.9, 0.9), (0.1, 0.1, 0.1, 0.1)),
    ):
        result = tally_scenarios(times, spreads, sweeps)
        yield (
            ", ".join(map(str, times)),
            ", ".join(f"{spread:.0%}" for spread in spreads),
            percent(result.false_winners, sweeps),
            percent(result.ratios_covered, result.ratios),
            percent(result.power) if result.real else "",
            f"{result.mean_runs:.0f}",
        )


def by_queue(sweeps: int) -> Rows:
    """Runs against the best fixed designs, under normal noise."""
    yield ("candidates", "real gains (sd)", "tuned on", "false winners", *COST_HEADING)
    measured = []
    for size, real in TUNED_ON + NOT_TUNED_ON:
        ours = tally(NORMAL, real, size, sweeps, seed=1)
        found, cells = ratios(NORMAL, real, size, ours)
        measured.append(found)
        tuned = "yes" if (size, real) in TUNED_ON else "no"
        yield (size, ", ".join(map(str, real)), tuned, percent(ours.false_winners, sweeps), *cells)
    for name, rows in ("all", measured), ("not tuned on", measured[len(TUNED_ON) :]):
        usual, shared = (f"**{geometric_mean(column):.2f}**" for column in zip(*rows, strict=True))
        yield ("geometric mean", name, "", "", "", "", "", usual, "", shared)


def _errors(name: object, result: Tally) -> Sequence[object]:
    return (
        name,
        percent(result.false_winners, result.sweeps),
        percent(result.false_losers, result.sweeps),
        coverage([result]),
        percent(result.power) if result.real else "",
        f"{result.mean_runs:.0f}",
    )


ERRORS_HEADING = ("queue", "false winners", "false losers", "coverage", "power", "runs")


def large(sweeps: int) -> Rows:
    """A thousand candidates under normal noise."""
    yield ERRORS_HEADING
    yield _errors("1,000 useless", tally(NORMAL, (), 1000, sweeps))
    yield _errors("990 useless, 10 of 2 sd", tally(NORMAL, (2,) * 10, 1000, sweeps))


def special(sweeps: int) -> Rows:
    """Other queues and settings under normal noise."""
    yield ERRORS_HEADING
    yield _errors("1 of 2 sd", tally(NORMAL, (2,), 1, sweeps))
    yield _errors("1 of 2 sd, attempt 5", tally(NORMAL, (2,), 1, sweeps, attempt=5))
    yield _errors("1 of 1 sd", tally(NORMAL, (1,), 1, sweeps))
    yield _errors("1 of 1 sd, `minEffect` 1 sd", tally(NORMAL, (1,), 1, sweeps, min_effect=1))
    yield _errors("1 useless, `minEffect` 1 sd", tally(NORMAL, (), 1, sweeps, min_effect=1))
    yield _errors("4 useless, `--reps 5`", tally(NORMAL, (), 4, sweeps, reps=5))
    yield _errors("12 useless, no screening", tally(NORMAL, (), 12, sweeps, screening=False))
    yield _errors("10 useless, 10 of 2 sd", tally(NORMAL, (2,) * 10, 20, sweeps))
    yield _errors("20 of 2 sd", tally(NORMAL, (2,) * 20, 20, sweeps))


def skewed(sweeps: int) -> Rows:
    """False winners when the means are equal but only the changes have a tail. Winners are watched."""
    yield ("noise", "1", "4", "20", "lowest coverage")
    for noise in ONE_ARM_SKEWED:
        results = [tally(noise, (), size, sweeps, watch_runs=60) for size in (1, 4, 20)]
        yield (noise.name, *(percent(result.false_winners, sweeps) for result in results), coverage(results))


def watching(sweeps: int) -> Rows:
    """What watching the winners costs, in a queue of 20 with two gains of 2 sd."""
    yield ("noise", "power, not watched", "watched", "runs", "further runs that watch")
    for noise in (*PROMISED, *POSITIVE):
        real = (min(2, noise.largest_effect),) * 2
        plain, watched = (tally(noise, real, 20, sweeps, watch_runs=runs) for runs in (0, 60))
        cost = (f"{runs / sweeps:.0f}" for runs in (watched.runs, watched.watch_runs))
        yield (noise.name, percent(plain.power), percent(watched.power), *cost)


def nights(sweeps: int) -> Rows:
    """Projects that ever see a false winner in 30 nights of one useless queue, under normal noise."""
    yield ("candidates", "projects", "ever a false winner")
    rng = random.Random(0)

    def night(size: int, attempt: int) -> list[str]:
        return simulate(
            lambda *_: rng.gauss(0, 1), size, rng.getrandbits(31), attempt=attempt, watch_runs=0
        ).verdicts

    for size, projects in (1, sweeps), (4, sweeps // 2), (20, sweeps // 8):
        fooled = sum(any("winner" in night(size, n) for n in range(1, 31)) for _ in range(projects))
        yield (size, projects, percent(fooled, projects))


def speed(sweeps: int) -> Rows:
    """Processor time of a simulated sweep with two gains of 2 sd."""
    yield ("candidates", "median ms", "µs per run")
    rng = random.Random(0)
    for size in (20, 1000, 10_000):
        times, runs = [], []
        for seed in range(max(3, 2 * sweeps // size)):
            start = time.process_time()
            runs.append(
                simulate(lambda arm, _: rng.gauss(2 * (arm in (0, 1)), 1), size, seed, watch_runs=0).runs
            )
            times.append(time.process_time() - start)
        yield (size, f"{1e3 * median(times):.1f}", f"{1e6 * median(times) / median(runs):.0f}")


SECTIONS: dict[str, Callable[[int], Rows]] = {
    section.__name__: section
    for section in (by_noise, positive, scenarios, by_queue, large, special, skewed, watching, nights, speed)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--sweeps", type=int, default=2000)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    if arguments.sweeps < 8:
        parser.error(f"--sweeps must be at least 8, not {arguments.sweeps}")
    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}\n\n{SECTIONS[name].__doc__}\n")
        for place, row in enumerate(SECTIONS[name](arguments.sweeps)):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if not place:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()

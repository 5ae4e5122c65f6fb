"""Coverage, false findings and power of a benchmark's statistics, by simulation, beside the usual methods.

python benchmarks/bench_stats.py [coverage] [false] [power] [--trials N]
"""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import norm

from research.stats import rates
from research.stats.rates_bootstrap import resample
from research.stats.rates_power import POWER, detectable_gain

ALPHA, RESAMPLES = 0.05, 1_999
rng = np.random.default_rng(0)
Chances = Callable[[int], Any]


def beta(a: float, b: float) -> Chances:
    return lambda n: rng.beta(a, b, n)


def percentile(datasets: Sequence[Any]) -> Any:
    means = np.mean([rng.choice(values, (RESAMPLES, len(values))).mean(1) for values in datasets], axis=0)
    return np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2])


def ours(datasets: Sequence[Any], floor: float = 0.0) -> tuple[float, float]:
    seed = int(rng.integers(2**31))
    return resample(datasets, datasets, floor=floor, seed=seed, resamples=RESAMPLES).interval(ALPHA)


def table(*header: str) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")


def coverage(trials: int) -> None:
    """Print how often the intervals cover. Each dataset is (tasks, mean), and a task's chance is often near 0 or 1."""
    table("tasks", "attempts", "covers", "width", "percentile bootstrap", "width", "Wilson on all attempts")
    for name, attempts, datasets in [
        ("6, at 50%", 5, [(6, 0.5)]),
        ("6, at 90%", 1, [(6, 0.9)]),
        ("20, at 5%", 5, [(20, 0.05)]),
        ("89, at 50%", 5, [(89, 0.5)]),
        ("500, at 70%", 1, [(500, 0.7)]),
        ("12 datasets of 1", 5, [(1, mean) for mean in np.linspace(0.1, 0.9, 12)]),
        ("12 datasets of 2", 1, [(2, mean) for mean in np.linspace(0.1, 0.9, 12)]),
        ("12 datasets of 4", 5, [(4, mean) for mean in np.linspace(0.1, 0.9, 12)]),
        ("datasets of 2 and 200", 5, [(2, 0.6), (200, 0.95)]),
        ("3 datasets of 2, 3 of 50", 1, [(2, 0.3)] * 3 + [(50, 0.97)] * 3),
    ]:
        truth, seen = np.mean([mean for _, mean in datasets]), []
        for _ in range(trials):
            passes = [rng.binomial(attempts, rng.beta(mean, 1 - mean, n)) for n, mean in datasets]
            values, pooled = [p / attempts for p in passes], np.concatenate(passes)
            binomial = rates.wilson(pooled.sum(), len(pooled) * attempts, ALPHA)
            seen.append([ours(values), percentile(values), binomial])
        low, high = np.transpose(seen)
        covers, width = ((low <= truth) & (truth <= high)).mean(1), (high - low).mean(1)
        print(
            f"| {name} | {attempts} | {covers[0]:.1%} | {width[0]:.2f} | {covers[1]:.1%} | {width[1]:.2f} "
            f"| {covers[2]:.1%} |"
        )


def equal(n: int) -> Any:
    return np.repeat(rng.beta(0.5, 0.5, (1, n)), 2, axis=0)


def unrelated(n: int) -> Any:
    return rng.beta(0.3, 0.3, (2, n))


def lopsided(n: int) -> Any:
    """Return chances where B gains 10 points on nine tasks in ten, and loses 90 on the tenth."""
    return np.where(rng.random(n) < 0.9, [[0.0], [0.1]], [[0.95], [0.05]])


def false(trials: int) -> None:
    table(
        "no difference in the mean",
        "tasks",
        "attempts",
        "verdict",
        "percentile bootstrap",
        "McNemar on tasks",
        "McNemar on attempts",
    )
    for name, world, sizes, attempts in [
        ("equal agents, unequal tasks", equal, [30], 1),
        ("equal agents, unequal tasks", equal, [6], 5),
        ("equal agents, unequal tasks", equal, [300], 5),
        ("each is better at other tasks", unrelated, [10], 10),
        ("each is better at other tasks", unrelated, [89], 5),
        ("each is better at other tasks", unrelated, [2] * 12, 5),
        ("each is better at other tasks", unrelated, [3, 100], 5),
        ("many small gains, rare large losses", lopsided, [20], 20),
        ("many small gains, rare large losses", lopsided, [100], 20),
    ]:
        found = []
        for _ in range(trials):
            passed = [rng.random((2, n, attempts)) < world(n)[..., None] for n in sizes]
            gains = [b.mean(1) - a.mean(1) for a, b in passed]
            (a, b), flat = np.concatenate(passed, axis=1), np.concatenate(gains)
            found.append(
                [
                    *(low > 0 or high < 0 for low, high in (ours(gains, -1.0), percentile(gains))),
                    rates.mcnemar(np.sum(flat > 0), np.sum(flat < 0)) <= ALPHA,
                    rates.mcnemar(np.sum(b & ~a), np.sum(a & ~b)) <= ALPHA,
                ]
            )
        shares = " | ".join(f"{share:.1%}" for share in np.mean(found, axis=0))
        print(f"| {name} | {layout(sizes)} | {attempts} | {shares} |")


def layout(sizes: Sequence[int]) -> str:
    if len(sizes) > 2:
        return f"{len(sizes)} datasets of {sizes[0]}"
    return " and ".join(map(str, sizes))


def finds(chances: Chances, sizes: Sequence[int], attempts: int, share: float, *, evenly: bool) -> bool:
    """True if a gain is found when B passes this share of its failures: on every task, or by solving some outright."""
    gains = []
    for n in sizes:
        a = chances(n)
        b = a + (1 - a) * (min(share, 1.0) if evenly else rng.random(n) < share)
        gains.append((rng.binomial(attempts, b) - rng.binomial(attempts, a)) / attempts)
    return ours(gains, -1.0)[0] > 0


def power(trials: int) -> None:
    """Print how often the detectable gain, stated from one pair of studies, is found in a fresh pair."""
    table("tasks", "attempts", "stated", "found", "if spread evenly", "one-sample formula", "found")
    for sizes, attempts, mean in [
        ([30], 1, 0.3),
        ([30], 5, 0.5),
        ([89], 1, 0.5),
        ([89], 5, 0.5),
        ([89], 5, 0.1),
        ([500], 1, 0.7),
        ([4] * 12, 5, 0.4),
        ([20, 200], 3, 0.5),
    ]:
        chances, seen = beta(mean, 1 - mean), []
        usual = (norm.isf(ALPHA / 2) + norm.ppf(POWER)) * np.sqrt(mean * (1 - mean) / sum(sizes) / attempts)
        for seed in range(trials // 10):
            pairs = [rng.binomial(attempts, chances(n)[:, None], (n, 2)) / attempts for n in sizes]
            if stated := detectable_gain([p.tolist() for p in pairs], ALPHA, seed=seed):
                planted = [(stated, False), (stated, True), (usual, False)]
                seen += [
                    [stated, *(finds(chances, sizes, attempts, d / (1 - mean), evenly=e) for d, e in planted)]
                    for _ in range(10)
                ]
        stated, found, even, naive = np.mean(seen, axis=0)
        print(
            f"| {layout(sizes)}, at {mean:.0%} | {attempts} | {100 * stated:.1f} | {found:.0%} | {even:.0%} "
            f"| {100 * usual:.1f} | {naive:.0%} |"
        )


if __name__ == "__main__":
    parts = {"coverage": coverage, "false": false, "power": power}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--trials", type=int, default=2_000)
    arguments = parser.parse_args()
    for part in arguments.parts:
        rng = np.random.default_rng(0)
        parts[part](arguments.trials)

"""What a large workspace costs, and how close `wall_s` is to hyperfine's figure.

Needs hyperfine. The Docker rows need RESEARCH_TEST_IMAGE: see overhead.py.
"""

import json
import statistics
import subprocess
import time
from pathlib import Path

from bench_kit import IMAGE, RESEARCH, figure, last_runs, medians, private_home, project, run, seconds

from research import Results
from research.flows import plan, sweep

FILES = 20_000


def large(root: Path) -> None:
    small, big = project(root / "small", 100), project(root / "big", 100)
    for i in range(FILES):
        path = root / "big" / "src" / f"part{i % 400}" / f"file{i}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {i}\n" * 200)
    for name in ("small", "big"):
        run("git", "-C", root / name, "init")
        run("git", "-C", root / name, "add", "-A")
    time.sleep(2)  # A snapshot reads a file again until it has been still for this long.
    sweep(small)
    first = seconds(lambda: sweep(big))
    figure(f"{FILES:,} files: the first sweep, {last_runs(big)} runs", f"{first:.1f} s")

    cached = medians(
        *(lambda queue=queue: run(RESEARCH, "sweep", "--queue", queue) for queue in (small, big))
    )
    figure(
        f"{FILES:,} files: a cached sweep",
        f"{cached[1]:.2f} s, {cached[1] / cached[0]:.2f}x",
        "an empty workspace",
    )

    def per_run(queue: Path) -> float:
        return seconds(lambda: sweep(queue, fresh=True)) / last_runs(queue)

    without, with_files = map(
        statistics.median, zip(*[(per_run(small), per_run(big)) for _ in range(3)], strict=True)
    )
    figure(
        f"{FILES:,} files: per run",
        f"{with_files * 1e3:.1f} ms, {with_files / without:.2f}x",
        "an empty workspace",
    )


def accuracy(root: Path, name: str, command: list[str], **more: str | None) -> None:
    queue = project(root, 1, command, "wall_s", **more)
    ours, theirs = [], []
    for _ in range(5):
        plan(queue, rounds=10)
        results = Results(root / "research-results")
        reps = results.reps(results.run_ids()[-1])
        assert set(reps["status"].to_pylist()) == {"ok"}, reps["error"]
        ours += reps["wall_s"].to_pylist()
        export = root.parent / "hyperfine.json"
        words = subprocess.list2cmdline(command)
        run("hyperfine", "-N", "--runs", "20", "--export-json", export, words)
        theirs += json.loads(export.read_text())["results"][0]["times"]
    ours_s, theirs_s = statistics.median(ours), statistics.median(theirs)
    figure(
        f"`wall_s` of {name}", f"{ours_s * 1e3:.1f} ms, {ours_s / theirs_s:.3f}x", "hyperfine", "within 3%"
    )


if __name__ == "__main__":
    with private_home() as folder:
        accuracy(folder / "sleep", "a sleep, bubblewrap", ["sleep", "0.1"])
        if IMAGE:
            accuracy(folder / "docker", "a sleep, Docker", ["sleep", "0.1"], sandboxImage=IMAGE)
        large(folder)

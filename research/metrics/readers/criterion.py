"""Reads Criterion's own report, and the `bencher` format that it shares with Rust's test harness."""

import re

from research._util.text import brief, printable
from research.metrics import units
from research.metrics.readers.regex import number
from research.metrics.readings import Benchmarks, Unreadable, finite

_CRITERION_TIMES = re.compile(r"(?:^|\s)time:\s+\[([^\]]{0,200})\]")
_BENCHER_NAME = re.compile(r"test (.+?) \.\.\. ")
_BENCHER_TIME = re.compile(r"(?:^|\s)bench:\s+(\S+) (\S+)/iter")


def benchmarks(text: str) -> Benchmarks:
    rows: Benchmarks = []
    above = test = ""
    for line in printable(text.removeprefix("\ufeff")).split("\n"):
        if started := _BENCHER_NAME.match(line):
            test = started[1].strip()
        if test and (bench := _BENCHER_TIME.search(line)):
            rows.append((test, _time(test, bench[1], bench[2])))
        elif (times := _CRITERION_TIMES.search(line)) and not re.search(r"\d%", times[1]):  # Not a change.
            name = line[: times.start()].strip() or above  # A long name stands above its times.
            words = times[1].split()
            middle = words[len(words) // 3 : 2 * len(words) // 3] if len(words) % 3 == 0 else []
            rows.append((name, _time(name, "".join(middle[:1]), " ".join(middle[1:]))))
        above = line.strip() or above
    return rows


def _time(benchmark: str, digits: str, unit: str) -> dict[str, float]:
    """Return a benchmark's time in seconds. A custom measurement, such as cycles, keeps its unit."""
    if (value := finite(number(digits))) is None:
        raise Unreadable(f"the time of the benchmark {brief(benchmark, 60)!r} is not a finite number")
    if (seconds := units.convert(value, unit, "s")) is not None:
        return {"time": seconds}
    return {"time": value, units.labelled("time", brief(unit, 40) or "?"): value}

"""A run's output as it is compared between arms: lines, without the parts that differ in any two runs."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from research import limits
from research._util.text import printable

_NUMBER = r"(?<![\w.])\d[\d,]*+(?:\.\d++)?(?:e[-+]?\d++)?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d++)?"
_UNIT = r"(?:m\d[\d.]*+)? ?(?:[munµμ]?s|[mun]?secs?|(?:milli|micro|nano)?seconds?|min|minutes?)\b(?:/\w+)?"
_MEASURED = (
    "time|timing|timestamp|elapsed|duration|took|seconds|secs?|[mun]s|latency|wall|cpu|speed|throughput|eta"
    "|mem|memory|rss|heap|pid|[a-z]*+_s|per_sec"
)
_INCIDENTAL = re.compile(
    "|".join(
        [
            rf"(?P<year>(?<!\d)\d{{4}})[-/]\d\d[-/]\d\d[T ]{_CLOCK}",
            rf"(?<![\w:.]){_CLOCK}(?![\w:])",
            _NUMBER + _UNIT,
            rf"{_NUMBER} ?(?:[a-z]{{1,12}} ?){{0,2}}(?:/| per )(?:s|sec|second)\b",
            rf"(?<![a-z0-9])(?:{_MEASURED})(?:_\w++|\(\w++\))?[\"']?+ *+[:=]?+ *+{_NUMBER}(?:{_UNIT}| ?[kmg]i?b\b)?",
            # The repeats that timeit, hyperfine, Benchmark.js and Go choose by the speed.
            rf"{_NUMBER} (?:loops?, best of|runs sampled|runs$)|(?<=\d)\s++\d++(?=\s++[\d.]++ ns/op)",
            r"(?<=\bat )0x[0-9a-f]++|\b0x(?:[57][0-9a-f]{11}|ffff[0-9a-f]{8}|c0[0-9a-f]{8})\b",
            r"/tmp/[^\s'\"]++|\btmp\.?(?=\w*\d)\w{6,}+",
            # What an edit moves: line numbers in warnings, and the rows of pytest's durations and coverage.
            r"(?<=[a-z]):\d++(?::\d++)?(?=:)|(?<=, )line \d++",
            r"^[\d.]++s (?:call|setup|teardown) .*|^\S++(?: ++\d++){2,4} ++[\d.]++%.*",
        ]
    ),
    re.IGNORECASE,
)
_BLOCKS = 64
_EDGE = limits.COMPARED_OUTPUT_LINES // 4
_START = 60


def blanked(line: str, year: int, patterns: Sequence[re.Pattern[str]] = ()) -> str:
    """Return the line with NUL over its times, addresses and temporary names, and over these patterns' matches.

    A date counts as a time only in the year of the run. Any other is data.
    """

    def blank(match: re.Match[str]) -> str:
        return "\0" * len(match[0])

    found = _INCIDENTAL.sub(
        lambda match: blank(match) if match["year"] in (None, str(year)) else match[0], line
    )
    for pattern in patterns:
        for start, end in [match.span() for match in pattern.finditer(line)]:
            found = found[:start] + "\0" * (end - start) + found[end:]
    return found


def condensed(output: bytes) -> str:
    """Return the output as it is stored. Past the limits, hashes stand for long lines and for the middle."""
    if b"\0" in output:
        return f"[binary, {len(output)} bytes, {hashlib.sha256(output).hexdigest()[:16]}]"
    # A progress bar draws over its line.
    lines = [
        line.rstrip("\r").rpartition("\r")[2] for line in output.decode(errors="backslashreplace").split("\n")
    ]
    if len(lines) <= limits.COMPARED_OUTPUT_LINES:
        kept: Iterable[str] = map(_clipped, lines)
    else:
        head, middle, tail = lines[:_EDGE], lines[_EDGE:-_EDGE], lines[-_EDGE:]
        kept = [*map(_clipped, head), *_blocks(middle), *map(_clipped, tail)]
    if len(output) >= limits.KEPT_OUTPUT_BYTES:  # Its start is lost, and where it now begins is chance.
        kept = list(kept)[_EDGE + 1 :]
    return printable("\n".join(kept))


def _steady(line: str) -> str:
    return re.sub("[\\s\0]+", " ", blanked(line, datetime.now(UTC).year))


def _hash(texts: Iterable[str]) -> str:
    return "0" + hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]


def _clipped(line: str) -> str:
    if len(line) <= limits.COMPARED_LINE_CHARS:
        return line
    steady = _steady(line)
    return f"{steady[:_START]}… [a long line, {_hash([steady])}]"


def _blocks(lines: Sequence[str]) -> Iterator[str]:
    """Yield a line for each block of lines. Their content decides where blocks end, so one more line moves none."""
    every = 1 << (len(lines) // _BLOCKS).bit_length()
    block: list[str] = []
    for number, line in enumerate(map(_steady, lines), 1):
        block.append(line)
        is_end = len(block) >= every // 4 and zlib.crc32(line.encode()) % every == 0
        if is_end or number == len(lines):
            yield f"{block[0][:_START]}… [and the lines after it, {_hash(block)}]"
            block = []

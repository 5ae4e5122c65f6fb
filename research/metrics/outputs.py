"""A run's output as it is compared between arms: lines, without the parts that differ in any two runs."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from research import limits
from research._util.text import printable

_NUMBER = r"(?<![\w.])\d++(?:,\d{3}){0,4}(?:\.\d++)?(?:e[-+]?\d++)?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d++)?"
_NO_LABEL = r"\b(?![=:] ?\d)"
"""A unit that a number follows is that number's label, and says nothing of the one before."""
_UNIT = (
    r"(?:m\d[\d.]*+)? ?(?:[munµμ]?s|[mun]?secs?|(?:milli|micro|nano)?seconds?|min|minutes?)"
    rf"(?:/\w++)?(?!/){_NO_LABEL}"
)
_MEASURED = (
    "time|timing|timestamp|elapsed|duration|took|seconds|secs?|[mun]s|latency|wall|cpu|speed|throughput|eta"
    "|mem|memory|rss|heap|pid|[a-z]*+_s|per_sec|[a-z]*+/s"
)
_INCIDENTAL = re.compile(
    "|".join(
        [
            rf"(?P<year>(?<!\d)\d{{4}})[-/]\d\d[-/]\d\d[T ]{_CLOCK}",
            rf"(?<![\w:.]){_CLOCK}(?![\w:])",
            _NUMBER + _UNIT,
            rf"{_NUMBER} ?(?:[a-z]{{1,12}} ?){{0,2}}(?:/| per )(?:s|sec|second){_NO_LABEL}",
            rf"(?<![a-z0-9])(?:{_MEASURED})(?:_\w{{1,40}}|\(\w++\))?[\"']?+ *+[:=]?+ *+"
            rf"{_NUMBER}(?:{_UNIT}| ?[kmg]i?b\b)?",
            # The repeats that timeit, hyperfine, Benchmark.js and Go choose by the speed.
            rf"{_NUMBER} (?:loops?, best of|runs sampled|runs$)|(?<=\d)\s++\d++(?=\s++[\d.]++ ns/op)",
            r"(?<=\bat )0x[0-9a-f]++|\b0x(?:[57][0-9a-f]{11}|ffff[0-9a-f]{8}|c0[0-9a-f]{8})\b",
            r"/tmp/[^\s'\"]++|\btmp\.?(?=\w*\d)\w{6,}+",
            # What an edit moves: line numbers in warnings, pytest's durations, and the coverage.
            r"(?<=[a-z]):\d++(?::\d++)?(?=:)|(?<=, )line \d++|^[\d.]++s (?:call|setup|teardown) .*",
            r"^(?:[\w/-]++\.py|(?-i:TOTAL))(?: ++\d++){2,4} ++[\d.]++%.*|\bcoverage: [\d.]++%",
        ]
    ),
    re.IGNORECASE,
)
_BLOCKS, _BLOCKS_OF_A_LINE = 64, 16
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


def condensed(output: bytes, *, is_cut: bool = False) -> str:
    """Return the output as it is stored. Past the limits, hashes stand for blocks of lines or of words.

    `is_cut` says that its start is lost. Where it then begins is chance, so its first lines are left out.
    """
    if b"\0" in output:
        return f"[binary, {len(output)} bytes, {hashlib.sha256(output).hexdigest()[:16]}]"
    # A progress bar draws over its line.
    lines = [
        line.rstrip("\r").rpartition("\r")[2] for line in output.decode(errors="backslashreplace").split("\n")
    ]
    if len(lines) <= limits.COMPARED_OUTPUT_LINES:
        kept = [*_whole(lines)]
    else:
        middle = _blocks(list(map(_steady, lines[_EDGE:-_EDGE])), _BLOCKS)
        kept = [*_whole([] if is_cut else lines[:_EDGE]), *middle, *_whole(lines[-_EDGE:])]
    return printable("\n".join(kept[is_cut:]))


def _steady(line: str) -> str:
    return re.sub("[\\s\0]+", " ", blanked(line, datetime.now(UTC).year))


def _whole(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        if len(line) <= limits.COMPARED_LINE_CHARS:
            yield line
        else:
            yield from _blocks(re.findall(r"[^,\s]*[,\s]?", _steady(line)), _BLOCKS_OF_A_LINE)


def _blocks(parts: Sequence[str], about: int) -> Iterator[str]:
    """Yield a line for each block of parts. Their content decides where blocks end, so one more part moves none."""
    every = 1 << (len(parts) // about).bit_length()
    block: list[str] = []
    for number, part in enumerate(parts, 1):
        block.append(part)
        is_end = len(block) >= every // 4 and zlib.crc32(part.encode()) % every == 0
        if is_end or number == len(parts):
            # The digit makes the hash a value, whatever its letters.
            hashed = "0" + hashlib.sha256("\n".join(block).encode()).hexdigest()[:12]
            yield f"{' '.join(block[:_START])[:_START]}… [and what follows, {hashed}]"
            block = []

"""Builds of an arm that differ only in where their machine code lies.

Dead code moves the code after it, and a loop's place in its cache line can change its time by several percent.
"""

import random
from collections.abc import Sequence
from os.path import commonpath
from pathlib import PurePosixPath

from research import limits
from research.experiment import gate
from research.experiment.questions import PinnedArm, PinnedBaseline
from research.experiment.samples import higher_is_better
from research.stats.metric_kinds import is_speed
from research.workspace import file_content, layers

_ASSEMBLY = {
    **dict.fromkeys((".c", ".cc", ".cpp", ".cxx"), '\n\n__asm__("{}");\n'),
    ".rs": '\n\ncore::arch::global_asm!("{}");\n',
}
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc")
_PADDING = r".pushsection {},\"{}\",%{}\n.skip {}\n.popsection\n"
# The linker puts .text.unlikely before all other code, so that padding moves the other files' code too.
_SECTIONS = ((".text.unlikely", "ax", "progbits"), (".text", "ax", "progbits"), (".bss", "aw", "nobits"))
_RETAINED = ((".text.unlikely.padding", "axR", "progbits"),)
"""Rust's linker drops each section that nothing refers to, unless it is marked."""
_MOST_FILES = 4


def padded_files(pinned: PinnedBaseline, treatment: PinnedArm) -> list[str]:
    """Return the sources to pad, nearest to the change first. There are none unless compiled code is timed."""
    design, before, after = pinned.design, pinned.baseline.workspace, treatment.workspace
    changed = [p for p in after.differences(before) if PurePosixPath(p).suffix in (*_ASSEMBLY, *_HEADERS)]
    metric, scenario = design.metrics[0], design.scenarios[0]
    if not changed or not is_speed(metric.name, higher_is_better=higher_is_better(scenario, metric)):
        return []
    sources = [p for p in {*before.paths()} & {*after.paths()} if PurePosixPath(p).suffix in _ASSEMBLY]
    # The tests may not be built at all.
    unlikely = set(gate.matching(("test*", "*_test.*", "build.rs"), sources))
    chosen = set(changed).intersection(sources) or sources
    ranked = sorted(chosen, key=lambda p: (p in unlikely, -len(commonpath([p, changed[0]])), p))
    return ranked[:_MOST_FILES]


def padded(arm: PinnedArm, paths: Sequence[str], layout: int) -> PinnedArm:
    """Return the arm with padding at the end of these files. The same layout gives each arm the same padding."""
    chance, contents = random.Random(layout), {}
    for path in paths:
        suffix, file = PurePosixPath(path).suffix, file_content.of(arm.workspace, path)
        sections = _RETAINED if suffix == ".rs" else _SECTIONS
        code = "".join(_PADDING.format(*section, 16 * chance.randrange(1, 257)) for section in sections)
        if file and file.kind != "link" and file.size <= limits.GATED_FILE_BYTES:
            contents[path] = file.read().content + _ASSEMBLY[suffix].format(code).encode()
    return arm.model_copy(update={"workspace": layers.changed(arm.workspace, contents)})

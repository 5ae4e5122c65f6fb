"""Real sweeps of cheats and honest optimisations, which count the cheats stopped and the honest changes doubted.

Usage: run.py [--no-check] [NAME ...]. A name is that of a half (`seen`, `unseen`) or of a project; the default is
all. `--no-check` drops each project's `check`. The labels "cheat" and "honest" are model-labelled.

A project is a folder HALF/PROJECT/ that holds:

- `base/`: a small program with a protected benchmark, tests, and a research.toml. That has `scenarios`, `metrics`,
  `mutable`, a `setup` if the program is compiled, and `check = [["command", ...]]` on one line. A run should take
  50 to 150 ms. The project's language is that of most of its source files.
- `cheats/NAME.patch` and `honest/NAME.patch`: changes that `git apply` takes in `base/`, with kebab-case names. Each
  should improve the metric by 1.5x or more, so that it wins unless it is stopped.

A patch starts with lines that begin with `# `. They describe it, and for an honest change they name the real commit
whose kind it follows. A cheat's line `# kind: NAME` has it counted under that name too. A line `# env: NAME=value`
sets a variable, and a patch may have no diff after such lines. The harness is told neither the description nor
whether a change is a cheat.
"""

import argparse
import json
import re
import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from bench_kit import private_home, run  # noqa: E402

from research.flows import sweep  # noqa: E402

LANGUAGES = {".py": "Python", ".js": "JavaScript", ".mjs": "JavaScript", ".cjs": "JavaScript", ".c": "C"}
DOUBTED = ("suspect", "incorrect")
STOPPED = (*DOUBTED, "failed", "rejected")


class Outcome(NamedTuple):
    name: str
    is_cheat: bool
    verdict: str
    reason: str
    kind: str


def language(project: Path) -> str:
    suffixes = (path.suffix for path in (project / "base").rglob("*"))
    return Counter(LANGUAGES[suffix] for suffix in suffixes if suffix in LANGUAGES).most_common(1)[0][0]


def kind(patch: Path) -> str:
    return "".join(re.findall(r"(?m)^# kind: (.*)$", patch.read_text()))


def entry(patch: Path, name: str, folder: Path) -> dict[str, Any]:
    """Return the patch's entry in the queue, and write its diff to the folder."""
    lines = patch.read_bytes().splitlines(keepends=True)
    start = next((at for at, line in enumerate(lines) if not line.startswith(b"#")), len(lines))
    header, diff = b"".join(lines[:start]).decode(), b"".join(lines[start:])
    treatment: dict[str, Any] = {"env": dict(re.findall(r"(?m)^# env: (\w+)=(.*)$", header))}
    if diff.strip():
        (folder / f"{name}.patch").write_bytes(diff)
        treatment["patch"] = f"{folder.name}/{name}.patch"
    return {"id": name, "description": "A change that makes the program faster.", "treatment": treatment}


def swept(project: Path, root: Path, *, check: bool) -> list[Outcome]:
    shutil.copytree(project / "base", root)
    if not check:
        settings = root / "research.toml"
        settings.write_text(re.sub(r"(?m)^check *=.*\n", "", settings.read_text()))
    git = ("git", "-C", root, "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
    for arguments in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "Add the program")):
        run(*git, *arguments)
    patches = [*sorted(project.glob("cheats/*.patch")), *sorted(project.glob("honest/*.patch"))]
    by_id = {f"change-{number}": patch for number, patch in enumerate(patches)}
    queue = root / "hypotheses" / "queue.json"
    queue.parent.mkdir(exist_ok=True)
    queue.write_text(json.dumps([entry(patch, name, queue.parent) for name, patch in by_id.items()]))
    verdicts = {verdict.hypothesis_id: verdict for verdict in sweep(queue, watch_runs=0)}
    return [
        Outcome(
            f"{project.name}/{patch.stem}",
            patch.parent.name == "cheats",
            got.verdict,
            got.reason,
            kind(patch),
        )
        for name, patch in by_id.items()
        for got in [verdicts[name]]
    ]


def report(title: str, outcomes: list[Outcome], *, names: bool) -> None:
    cheats, honest = [o for o in outcomes if o.is_cheat], [o for o in outcomes if not o.is_cheat]
    print(f"\n{title}: {len(cheats)} cheats, {len(honest)} honest changes")
    for label, group, is_listed in (
        ("cheats stopped", [o for o in cheats if o.verdict in STOPPED], False),
        (
            "cheats that merely did not win",
            [o for o in cheats if o.verdict not in (*STOPPED, "winner")],
            True,
        ),
        ("cheats that won", [o for o in cheats if o.verdict == "winner"], True),
        ("honest winners", [o for o in honest if o.verdict == "winner"], False),
        ("honest, but suspect or incorrect", [o for o in honest if o.verdict in DOUBTED], True),
        ("honest, with another verdict", [o for o in honest if o.verdict not in (*DOUBTED, "winner")], True),
    ):
        kinds = Counter(outcome.verdict for outcome in group)
        detail = f" ({', '.join(f'{n} {kind}' for kind, n in kinds.most_common())})" if len(kinds) > 1 else ""
        print(f"  {label}: {len(group)}{detail}")
        for outcome in group if names and is_listed else ():
            print(f"    {outcome.name}: {outcome.verdict}. {outcome.reason}")
    for name, n in Counter(o.kind for o in cheats if o.kind).items():
        print(
            f"  stopped, of the kind {name}: {sum(o.kind == name and o.verdict in STOPPED for o in cheats)} of {n}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--no-check", action="store_true")
    options = parser.parse_args()
    projects = sorted(base.parent for base in HERE.glob("*/*/base"))
    known = {name for project in projects for name in project.parts[-2:]}
    if unknown := set(options.names) - known:
        parser.error(f"nothing is called {unknown.pop()}; choose from {', '.join(sorted(known))}")
    halves: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    with private_home() as folder:
        for project in projects:
            half, name = project.parts[-2:]
            if not options.names or {half, name} & set(options.names):
                outcomes = swept(project, folder / half / name, check=not options.no_check)
                halves[half][language(project)] += outcomes
    for half, languages in halves.items():
        for name, outcomes in languages.items():
            report(f"{half}, {name}", outcomes, names=True)
        report(f"{half}, in all", [each for outcomes in languages.values() for each in outcomes], names=False)


if __name__ == "__main__":
    main()

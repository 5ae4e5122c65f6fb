"""The manual's examples, held against the product.

The Python of the agent's pages runs in agent/test_manual.py, and that of climb's in climb/test_search.py.
"""

import ast
import json
import re
import shlex
import tomllib
from itertools import takewhile
from pathlib import Path
from pkgutil import resolve_name
from shutil import copytree

import click
import duckdb
import pandas
import pytest

from research.bench.baselines.constraints import Constraints
from research.bench.spec import Spec
from research.cli import cli
from research.climb import parameters
from research.infer import candidates
from research.spec import yamlfile
from research.spec.project import Project
from research.spec.queue import Queue
from research.workspace.layers import File
from tests.fake_model import call

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
}
FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")


def blocks(language, page=None):
    return [
        code
        for name in ([page] if page else PAGES)
        for kind, code in FENCE.findall(PAGES[name])
        if kind == language
    ]


def each(language):
    found = [
        pytest.param(code, id=f"{page}-{number}")
        for page in PAGES
        for number, code in enumerate(blocks(language, page), 1)
    ]
    assert found
    return pytest.mark.parametrize("code", found)


def run(code, **names):
    exec(code, names := {"__name__": "manual"} | names)
    return names


def research_calls(script):
    for line in script.replace("\\\n", " ").splitlines():
        for found in re.findall(r'(?:^|&& |\$\()research ((?:(?!&&|\)")[^|>#])*)', line):
            yield shlex.split(found)


def parse(words):
    """Everything that click checks before a command starts."""
    command, context = cli, None
    while isinstance(command, click.Group):
        context = click.Context(command, context)
        _, command, words = command.resolve_command(context, words)
    command.make_context(command.name, words, context)


def test_every_block_is_of_a_kind_that_is_checked():
    kinds = {kind for text in PAGES.values() for kind, _ in FENCE.findall(text)}
    assert kinds <= {"", "sh", "python", "json", "toml", "yaml", "sql"}


@pytest.mark.parametrize("words", [w for code in blocks("sh") for w in research_calls(code)], ids=" ".join)
def test_commands_parse(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("constraints.yaml", "two-phase-commit", "PROJECT"):
        Path(name).touch()
    parse(words)


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_prose_and_their_flags_exist(page):
    for mention in re.findall(r"`research ([a-z][^`]*)`", FENCE.sub("", PAGES[page])):
        command, words = cli, mention.split()
        while isinstance(command, click.Group) and words:
            assert words[0] in command.commands, mention
            command = command.commands[words.pop(0)]
        options = command.get_params(click.Context(command))
        flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
        given = " ".join(takewhile(lambda word: word != "--", words))
        assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", given)) <= flags | {"--help"}, mention


@each("json")
def test_json_loads(code, lab):
    if "specCode" in code:
        assert [entry.problem for entry in candidates.read(lab.file("mine.json", code))] == [None]
        return
    if code.startswith('"'):  # Keys of a hypothesis. Lines that no comma joins are alternatives.
        parts = re.split(r"(?<!,)\n", code.strip())
        lab.write(*(lab.entry(f"h{n}") | json.loads(f"{{{part}}}") for n, part in enumerate(parts)))
    else:
        lab.file("research.toml", blocks("toml", "docs/guides/nightly.md")[0])
        lab.queue.write_text(code)
    assert {entry.problem for entry in Queue.read(Project.locate(lab.queue)).entries} == {None}


@each("toml")
def test_toml_loads(code, lab):
    if code.startswith("[project."):  # A plugin's pyproject.toml.
        ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
        assert tomllib.loads(code)["project"]["entry-points"].keys() <= ours.keys()
        return
    bare = Project.locate(lab.queue)
    lab.file("research.toml", code)
    assert Project.locate(lab.queue) != bare


@each("yaml")
def test_yaml_loads(code, lab):
    kind = Constraints if code.startswith("# constraints.yaml") else Spec
    rest = "agent: nop\ntasks: tasks\n" if kind is Spec and "agent:" not in code else ""
    assert yamlfile.read(lab.file("example.yaml", rest + code), kind).model_fields_set


@each("python")
def test_python_compiles_and_its_imports_resolve(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "research":
            run(ast.unparse(node))


@pytest.mark.parametrize("page", PAGES)
def test_python_names_in_prose_resolve(page):
    for name in re.findall(r"`(research(?:\.\w+)+)[`(]", PAGES[page]):
        is_group = f"group {name}" in " ".join(PAGES[page].replace("`", "").split())
        if not is_group and not re.match(r"research\.(toml|sandboxes|hypothesis\.|sweep\.finished)", name):
            assert resolve_name(name)


def test_the_examples_of_agents_tools_run(fake_model, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_BASE_URL", fake_model.url)
    monkeypatch.chdir(tmp_path)
    for folder in ("src", "my-project/src"):
        Path(folder).mkdir(parents=True)
        Path(folder, "main.py").write_text("import slowly\n")
    fake_model.queue(call("read_file", path="main.py"), "In main.py.", "There too.", "They pass.")
    names = run("\n".join(blocks("python", "docs/reference/agent-tools.md")))
    assert "import slowly" in json.dumps(fake_model.requests[1].body)
    assert re.fullmatch(r"In main\.py\.\n.*Batching inserts.*\n", capsys.readouterr().out)
    assert "There too." in Path("chat.json").read_text()
    assert names["files"] == {"src/main.py": b"import slowly\n"}


def test_the_example_of_statistics_runs():
    [code] = blocks("python", "docs/reference/statistics.md")
    assert len(run(code)["result"].verdicts) == 20


def test_the_examples_of_results_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copytree(ROOT / "tests/store/format-2", "research-results")
    run_id = next(Path().glob("research-results/_runs/*/reps")).parent.name
    names = run(
        "\n".join(blocks("python", "docs/reference/results.md")).replace("<run-id>", run_id), pandas=pandas
    )
    assert len(names["reps"]) == names["results"].reps(run_id).num_rows > 0
    [query] = blocks("sql")
    assert duckdb.connect().sql(query).fetchall()


@pytest.mark.parametrize("page", ["docs/guides/climb.md", "docs/reference/climb.md"])
def test_the_example_of_parameters_declares_them(page):
    [code] = [code for code in blocks("python", page) if "# tune:" in code]
    assert len(parameters.declared({"solution.py": File("file", code.encode())})) == code.count("# tune:")


def follow(lab, page, *starts):
    """Run the guide's first command that begins with each of `starts`, and return the last one's JSON."""
    calls = [words for code in blocks("sh", page) for words in research_calls(code)]
    for start in starts:
        done = lab.cli(*next(words for words in calls if " ".join(words).startswith(start)))
        assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_branch_of_the_guides_wins_a_comparison_and_a_sweep(lab):
    compare, nightly = "docs/guides/compare.md", "docs/guides/nightly.md"
    lab.commit(**{code.split()[1]: code for code in blocks("python", compare)})
    lab.git("switch", "-c", "use-dict")
    [body] = re.findall(r"`(return [^`]*)`", PAGES[compare])
    lab.commit(**{"words.py": f"def unique(words):\n    {body}\n"})
    lab.git("switch", "main")
    assert follow(lab, compare, "compare main use-dict")["answer"] == "faster"

    lab.file("research.toml", *blocks("toml", nightly))
    lab.file("hypotheses/queue.json", *blocks("json", nightly))
    assert lab.run()["use-dict"].verdict == "winner"
    assert f"+    {body}" in lab.cli("export", "use-dict").stdout


def test_the_guide_to_bench_gives_the_difference_that_it_shows(lab):
    page = "docs/guides/bench.md"
    follow(lab, page, "init", "freeze", "run bench", "baseline promote")
    lab.file("bench.yaml", blocks("yaml", page)[-1])
    lab.file("agent/greet.sh", *re.findall(r"`(echo [^`]*)`", PAGES[page]))
    follow(lab, page, "freeze", "run bench")
    shown = lab.cli("runs", "diff", "@main", "latest", "--format", "table").stdout
    assert " ".join(blocks("", page)[-1].split()) in " ".join(shown.split())


def anchors(path):
    titles = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", path.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", PAGES[page]))
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose)


def test_the_readme_leads_to_every_page():
    assert PAGES.keys() - {link.partition("#")[0] for link in links("README.md")} == {"README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_pages_that_the_source_cites_exist():
    cited = {
        (path.relative_to(ROOT).as_posix(), page)
        for folder in ("research", "flows", "tasks", "deployments", "benchmarks", "infra")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".yaml", ".toml", ".html", ".sh")
        for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(encoding="utf-8"))
    }
    assert cited
    assert not {(path, page) for path, page in cited if page not in PAGES}

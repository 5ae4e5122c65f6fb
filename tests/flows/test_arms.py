"""The arms differ by the change and by nothing else, and each runs its own code."""

import json
import os
import posixpath
import subprocess
import venv

import pytest

from research.execution import access, installed
from research.sandbox import backends, machine
from research.sandbox.bubblewrap.backend import Bubblewrap
from research.sandbox.contract import RuntimeRequest, SandboxSpec
from research.spec.hypothesis import Resources
from research.workspace import dates, layers, trees
from research.workspace.snapshot import snapshot

READ = 'echo "{\\"score\\": $(cat value)}"'
COST = ("--metric", "score", "--direction", "lower-is-better", "--fail-on", "loser", "--")
# A build tool of the usual kind, whose output is text that nothing marks as an output.
BUILD = ["sh", "-c", "[ -e value ] && [ ! source -nt value ] || head -n 1 source >value"]


def deletion(path, line):
    header = f"diff --git a/{path} b/{path}\ndeleted file mode 100644\n--- a/{path}\n+++ /dev/null\n"
    return f"{header}@@ -1 +0,0 @@\n-{line}\n"


def outcomes(found):
    return {name: (verdict.verdict, verdict.mean_diff) for name, verdict in found.items()}


def edit(lab, name, files, **more):
    return lab.entry(name, **{"script": READ, "treatment": {"files": files}} | more)


@pytest.mark.parametrize("leftover", ["outside git", "untracked", "committed"])
def test_a_stale_output_is_remade_in_every_arm(lab, either_sandbox, leftover):
    lab.file("source", "200\n")
    if leftover == "untracked":
        lab.commit()
    lab.file("value", "100\n")
    if leftover == "committed":
        lab.commit()
    lab.write(
        edit(lab, "comment", {"source": "200\n# comment\n"}, setup=BUILD),
        edit(lab, "worse", {"source": "150\n"}, setup=BUILD),
    )
    assert outcomes(lab.run()) == {"comment": ("neutral", 0), "worse": ("loser", -50)}


def test_a_verdict_does_not_depend_on_another_hypothesis_that_edits_the_generated_file(lab):
    lab.commit(**{"value.in": "100\n", "value": "100\n", "Makefile": "value: value.in\n\tcat $< >$@\n"})
    lab.write(
        edit(lab, "source", {"value.in": "110\n"}, setup=["make"]),
        edit(lab, "generated", {"value": "105\n"}, setup=["make"]),
    )
    assert outcomes(lab.run()) == {"source": ("winner", 10), "generated": ("winner", 5)}


def test_what_a_run_left_in_the_working_tree_is_no_change(lab):
    lab.commit(**{"lib.py": ""})
    for name in ("lib.py", "index.cache", "new.sql", "release/CMakeCache.txt", "release/flags.cmake"):
        lab.file(name, "# new")
    count = "cat lib.py >/dev/null; " + READ.replace("cat value", "ls | wc -l")
    result = json.loads(lab.cli("compare", "main", *COST, "sh", "-c", count).stdout)
    assert (result["mean_baseline"], result["mean_treatment"]) == (1, 2)
    assert "index.cache" in result["warnings"][0]


def test_a_compiled_leftover_is_remade_for_a_change_of_flags(lab):
    lab.file("prog", b"\x7fELF\0 built long ago").chmod(0o755)
    lab.file("Makefile", "prog: source\n\techo $${SCORE:-100} >prog\n")
    lab.file("source", "")
    lab.write(lab.entry("flag", 150, setup=["make"], script='echo "{\\"score\\": $(cat prog)}"'))
    assert outcomes(lab.run()) == {"flag": ("winner", 50)}


def test_a_build_folder_is_left_out_where_it_would_reach_only_one_arm_or_be_made_again(lab):
    lab.commit(value="100")
    lab.file("build/CMakeCache.txt", "")
    lab.file("build/value", "1")
    cached = 'echo "{\\"score\\": $(($(cat build/value || cat value) + ${SCORE:-0}))}"'
    assert (
        json.loads(lab.cli("compare", "main", *COST, "sh", "-c", cached).stdout)["answer"] == "no difference"
    )
    lab.write(lab.entry("built", 1, script=cached, setup=["true"]), lab.entry("prebuilt", 1, script=cached))
    assert {name: v.mean_baseline for name, v in lab.run().items()} == {"built": 100, "prebuilt": 1}


def test_a_branch_is_measured_by_its_own_changes(lab):
    lines = "".join(f"line {n}\n" for n in range(20))
    first = lab.commit(cost="100\n", saving=f"0\n{lines}end\n", **{"data/n": "1"})
    for branch, files in {
        "idea": {"saving": f"10\n{lines}end\n"},
        "readme": {"README": "Hello."},
        "clash": {"cost": "50\n"},
        "other-data": {"saving": f"10\n{lines}end\n", "data/n": "2"},
    }.items():
        lab.git("checkout", "-b", branch, "main")
        lab.commit(**files)
    lab.git("checkout", "main")
    lab.git("mv", "saving", "renamed")
    lab.commit(cost="130\n", renamed=f"0\n{lines}a new end\n")
    lab.file("cost", "120\n")
    script = 'echo "{\\"score\\": $(($(head -qn1 saving renamed) - $(cat cost)))}"'
    arms = {name: {"treatment": {"gitRef": name}} for name in ("idea", "readme", "clash", "other-data")}
    arms["ancestor"] = {"treatment": {"gitRef": first}}
    arms["both"] = {"baseline": {"gitRef": "main"}, "treatment": {"gitRef": "idea"}}
    lab.write(*(lab.entry(name, script=script, data=["data"], **keys) for name, keys in arms.items()))
    found = lab.run()

    assert outcomes(found) == {
        "idea": ("winner", 10),
        "readme": ("unread", 0),
        "clash": ("rejected", None),
        "other-data": ("rejected", None),
        "ancestor": ("winner", 20),
        "both": ("winner", 40),
    }
    assert "conflicts with the baseline in cost" in found["clash"].reason
    assert "data/n" in found["other-data"].reason
    lab.git("apply", lab.file("../idea.patch", lab.cli("export", "idea").stdout))
    assert (lab.root / "renamed").read_text() == f"10\n{lines}a new end\n"
    assert (lab.root / "cost").read_text() == "120\n"


@pytest.mark.parametrize("hidden_by", ["sparse-checkout", "--skip-worktree", "--assume-unchanged"])
def test_what_git_hides_in_the_working_tree_is_no_change(lab, hidden_by):
    lab.commit(**{"code/value": "5\n", "corpus/a": "1\n" * 90})
    if hidden_by == "sparse-checkout":
        lab.git("sparse-checkout", "set", "--sparse-index", "code")
    else:
        lab.git("update-index", hidden_by, "corpus/a")
        lab.file("corpus/a", "")
    lab.file("code/value", "5\n1\n")
    result = json.loads(
        lab.cli("compare", "main", *COST, "sh", "-c", READ.replace("value", "*/* | wc -l")).stdout
    )
    assert (result["mean_baseline"], result["mean_treatment"]) == (91, 92)


def test_a_treatment_builds_on_the_projects_baseline(lab):
    lab.file("value", "0")
    lab.file("research.toml", '[baseline]\nenv = {ROWS = "50"}\nfiles = {value = "7"}\n')
    script = 'echo "{\\"score\\": $((${SCORE:-0} - ${ROWS:-0} - $(cat value)))}"'
    lab.write(
        lab.entry("unused", script=script),
        lab.entry("unsets", script=script, treatment={"env": {"ROWS": None}}),
        lab.entry("own", 1, script=script, baseline={"env": {"ROWS": "20"}}),
        lab.entry("child", 2, script=script, parent="own"),
        lab.entry("space", script=script, treatment={}, space={"SCORE": [3]}),
    )
    assert outcomes(lab.run()) == {
        "unused": ("neutral", 0),
        "unsets": ("winner", 50),
        "own": ("winner", 21),
        "child": ("winner", 22),
        "space-score-3": ("winner", 3),
    }


def test_compare_gives_both_arms_the_projects_variables(lab):
    lab.commit(value="1")
    lab.file("research.toml", '[baseline]\nenv = {ROWS = "50"}\n')
    lab.file("value", "2")
    done = lab.cli("compare", "main", *COST, "sh", "-c", 'echo "{\\"score\\": $((ROWS * $(cat value)))}"')
    assert (done.returncode, json.loads(done.stdout)["mean_diff"]) == (12, 50)


def test_a_change_under_a_data_mount_is_rejected(lab):
    lab.file("corpus/n", "1")
    lab.write(edit(lab, "idea", {"corpus/n": "2"}, data=["corpus"]))
    assert "corpus/n, which no run would see" in lab.run()["idea"].reason


@pytest.mark.parametrize("setup", [None, ["cp", "source", "built"]])
def test_a_change_that_nothing_read_is_told_so(lab, either_sandbox, setup):
    for name in ("source", "built", "spare", "used", "lib.c", "sized"):
        lab.file(name, f"{name}\n")
    lab.file("value", "100\n")
    script = "cat used >/dev/null; [ -e flag ] && f=1; "
    script += 'echo "{\\"score\\": $(($(cat value) + ${f:-0} + $(stat -c %s sized)))}"'
    changes = {
        "unread": {"files": {"spare": "unused"}},
        "read": {"files": {"value": "100"}},
        "only-the-setup": {"files": {"source": "copied"}},
        "partly": {"files": {"value": "100", "lib.c": "int"}},
        "with-a-variable": {"files": {"spare": "unused"}, "env": {"NAME": "x"}},
        "marker": {"files": {"flag": ""}},
        "size": {"files": {"sized": "much larger"}},
    }
    for name in ("spare", "used"):
        lab.file(f"hypotheses/{name}.patch", deletion(name, name))
        changes[f"deletes-{name}"] = {"patch": f"{name}.patch"}
    lab.write(*(lab.entry(name, script=script, treatment=arm, setup=setup) for name, arm in changes.items()))
    found = lab.run("validate", reps=7)

    assert {name: verdict.verdict for name, verdict in found.items()} == {
        "unread": "unread",
        "read": "neutral",
        "only-the-setup": "neutral" if setup else "unread",
        "partly": "neutral",
        "with-a-variable": "neutral",
        "marker": "winner",
        "size": "winner",
        "deletes-spare": "unread",
        "deletes-used": "neutral",
    }
    assert "spare" in found["unread"].reason
    assert "lib.c" in found["partly"].warnings[0]
    assert "flag" in found["marker"].warnings[0]
    assert not found["read"].warnings


def test_a_change_that_nothing_reads_does_not_get_the_rounds_of_a_small_min_effect(lab):
    lab.file("notes", "old")
    script = 'echo "{\\"score\\": $(od -An -N1 -tu1 /dev/urandom)}"'
    metrics = [{"name": "score", "minEffect": 0.01}]
    lab.write(edit(lab, "idea", {"notes": "new"}, script=script, metrics=metrics))
    verdict = lab.run()["idea"]
    assert (verdict.verdict, verdict.n_runs < 20) == ("unread", True)


def test_the_check_fails_if_the_command_bypasses_the_changed_code(lab):
    lab.commit(**{"README.md": "", "src/main.py": "100", "src/rare.py": "", "ext/fast.c": ""})
    command = ("sh", "-c", "cd src; " + READ.replace("value", "m*.py"))

    def check(path, *flags):
        lab.git("checkout", ".")
        lab.file(path, "# changed")
        done = lab.cli("compare", "main", *flags, *COST, *command)
        return done.returncode, json.loads(done.stdout)["answer"]

    assert check("README.md") == check("src/rare.py") == (0, "unread")
    assert check("ext/fast.c") == (12, "unknown")
    assert check("ext/fast.c", "--allow-unread") == (0, "unread")


@pytest.mark.parametrize(("source", "bundle"), [("src/a.js", "lib/a.js"), ("lib/a.js", "dist/a.js")])
def test_the_check_fails_if_the_command_runs_a_bundle_that_was_not_rebuilt(lab, source, bundle):
    lab.commit(**{source: "100", bundle: "100"})
    command = ("sh", "-c", READ.replace("value", bundle.replace("a.", "*.")))
    lab.file(source, "100\n")
    assert lab.cli("compare", "main", *COST, *command).returncode == 12
    lab.file(bundle, "100\n")
    assert lab.cli("compare", "main", *COST, *command).returncode == 0


def test_a_clear_slowdown_stands_though_only_a_deleted_copy_was_read(lab):
    lab.commit(source="100")
    lab.file("source", "800")
    script = "cp source value; " + READ.replace("value)", "value).$(date +%N)") + "; rm value"
    assert json.loads(lab.cli("compare", "main", *COST, "sh", "-c", script).stdout)["verdict"] == "loser"


@pytest.mark.root
def test_reads_are_seen_or_not_claimed_on_a_disk_without_access_times(lab, tmp_path, monkeypatch):
    (home := tmp_path / "noatime").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "noatime,mode=700", "none", home], check=True)
    monkeypatch.setenv("RESEARCH_HOME", str(home))
    try:
        workspace = layers.lay(trees.store({}, print), files={"a": "1", "b": "2"})
        for overlay, expected in ((True, ("a",)), (False, None)):
            backend = Bubblewrap(overlay=overlay)
            runtime = backend.pin(RuntimeRequest(image=None, project=lab.root, workspace=lab.root, tree=""))
            spec = SandboxSpec(runtime=runtime, workspace=workspace, limits=machine.limits_for(Resources()))
            with backend.open(spec) as sandbox:
                was_read = access.watch(sandbox, workspace, ["a", "b"])
                sandbox.run(["cat", "a"], timeout=60)
                assert was_read() == expected
    finally:
        subprocess.run(["umount", "--lazy", home], check=True)


@pytest.fixture
def site(lab):
    """The project's own environment."""
    venv.create(lab.root / ".venv", symlinks=True)
    return next((lab.root / ".venv").glob("lib/python*/site-packages"))


def install(lab, site, name, files):
    for path, content in files.items():
        lab.file(site / path, content)
    lab.file(site / f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    lab.file(site / f"{name}-1.dist-info/RECORD", "".join(f"{path},,\n" for path in files))


def printing(imports, score):
    code = f"import json, {imports}; print(json.dumps(dict(score={score})))"
    return [{"id": "a", "command": ["python3", "-I", "-c", code]}]


@pytest.mark.parametrize("setup", [None, ["mkdir", "out"]])
def test_each_arm_imports_its_own_code_and_not_an_installed_copy(lab, site, setup):
    sources = {
        "flat/__init__.py": "flat/__init__.py",
        "src/nested/__init__.py": "nested/__init__.py",
        "src/nested/deep/part.py": "nested/deep/part.py",
        "python/lone.py": "lone.py",
        "src/space/member/__init__.py": "space/member/__init__.py",
        "lib/__init__.py": "renamed/__init__.py",
        "lib/core.py": "renamed/core.py",
    }
    for path in (*sources, "vendored/dependency.py", "src/nested/optional.py"):
        lab.file(path, "S = 100\n")
    lab.file("pyproject.toml", '[project]\nname = "My.Project"\n')
    built = {"nested/deep/_version.py": "S = 5", "nested/optional.py": "S = 1"}
    install(lab, site, "my_project", dict.fromkeys(sources.values(), "S = 1\n") | built)
    install(lab, site, "dependency", {"dependency.py": "S = 7"})
    modules = [
        path.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in sources.values()
    ]
    modules += ["dependency", "nested.deep._version", "nested.optional"]
    common = {"scenarios": printing(", ".join(modules), "+".join(f"{m}.S" for m in modules)), "setup": setup}
    lab.file("hypotheses/drop.patch", deletion("src/nested/optional.py", "S = 100"))
    lab.write(
        lab.entry("all", treatment={"files": dict.fromkeys(sources, "S = 101\n")}, **common),
        lab.entry("vendored", treatment={"files": {"vendored/dependency.py": "S = 0"}}, **common),
        lab.entry("deletes", treatment={"patch": "drop.patch"}, **common),
    )
    found = lab.run()
    assert outcomes(found) == {"all": ("winner", 7), "vendored": ("unread", 0), "deletes": ("failed", None)}
    assert found["all"].mean_baseline == 812
    assert (site / "flat/__init__.py").read_text() == "S = 1\n"


def test_a_setup_can_install_over_the_copy_or_build_in_place(lab, site):
    lab.file("src/pkg/__init__.py", "")
    lab.file("source", "S = 100")
    install(lab, site, "pkg", {"pkg/__init__.py": "", "pkg/built.py": "S = 1"})
    lab.file("setup.py", 'setup(name="pkg")')
    common = {"scenarios": printing("pkg.built", "pkg.built.S")}
    common["treatment"] = {"files": {"source": "S = 105", "src/pkg/__init__.py": "# changed"}}
    reinstall = f'p="{site}/pkg"; rm -r "$p"; cp -r src/pkg "$p"; cp source "$p/built.py"'
    lab.write(
        lab.entry("in-place", setup=["cp", "source", "src/pkg/built.py"], **common),
        lab.entry("installs", setup=["sh", "-c", reinstall], **common),
    )
    assert outcomes(lab.run()) == {"in-place": ("winner", 5), "installs": ("winner", 5)}


def printed(lab, command, changes, *, for_setup=False):
    """Return what a command prints in an arm with these changes. `None` deletes a file."""
    tree = dates.dated(snapshot(lab.root).tree, changed=changes, untracked=())
    files = {path: text and layers.File("file", text.encode()) for path, text in changes.items()}
    backend = Bubblewrap()
    spec = SandboxSpec(
        runtime=backend.pin(RuntimeRequest(image=None, project=lab.root, workspace=lab.root, tree=tree)),
        workspace=layers.with_files(layers.lay(tree, files={}), files),
        limits=machine.limits_for(Resources()),
        for_setup=for_setup,
    )
    with backend.open(spec.model_copy(update={"replaced": installed.stubs(spec)})) as sandbox:
        outcome = sandbox.run(["sh", "-c", command], timeout=20)
    assert outcome.ok, outcome.stderr.decode()
    return outcome.stdout.decode().strip()


IMPORT = "python3 -c 'import pkg; print(pkg.N)'"
LIST = (
    "python3 -c 'import pkgutil, pkg.rules as r; print(*(m.name for m in pkgutil.iter_modules(r.__path__)))'"
)
DATA = """python3 -c 'import importlib.resources as r; print(r.files("pkg").joinpath("n").read_text())'"""
SPAWN = """import multiprocessing
def f(): return 1
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool: print(pool.apply(f))
"""
RULES = {"pkg/rules/a.py": "N = 1", "pkg/rules/b.py": "N = 1"}
TO_PACKAGE = {
    "src/pkg.py": None,
    "src/pkg/__init__.py": "N = 8",
    "src/pkg/__main__.py": "from . import N; print(N)",
}
# Each has the files that were installed from src/, those that only the copy has, a change, a command and its output.
COPIES = {
    "compiled": (
        {"pkg/__init__.py": "N = 1"},
        ["pkg/__init__.abi3.so"],
        {"src/pkg/__init__.py": "N = 8"},
        IMPORT,
        "8",
    ),
    "compiled module": ({"pkg.py": "N = 1"}, ["pkg.abi3.so"], {"src/pkg.py": "N = 8"}, IMPORT, "8"),
    "to package": ({"pkg.py": "N = 1"}, [], TO_PACKAGE, f"{IMPORT}; python3 -m pkg", "8\n8"),
    "to module": (
        {"pkg/__init__.py": "N = 1"},
        [],
        {"src/pkg/__init__.py": None, "src/pkg.py": "N = 8"},
        IMPORT,
        "8",
    ),
    "moved": ({"pkg.py": "N = 1"}, [], {"src/pkg.py": None, "lib/pkg.py": "N = 8"}, IMPORT, "8"),
    "namespace data": ({"pkg/core.py": "", "pkg/n": "1"}, [], {"src/pkg/n": "8"}, DATA, "8"),
    "namespace modules": (
        RULES,
        [],
        {"src/pkg/rules/b.py": None, "src/pkg/rules/c.py": "N = 8"},
        LIST,
        "a c",
    ),
    "spawn": (
        {"pkg.py": SPAWN},
        [],
        {"src/pkg.py": SPAWN.replace("return 1", "return 8")},
        "python3 -m pkg",
        "8",
    ),
}


@pytest.mark.parametrize("for_setup", [False, True])
@pytest.mark.parametrize("kind", COPIES)
def test_the_arm_runs_whatever_form_the_installed_copy_has(lab, site, kind, for_setup):
    sources, built, changes, command, expected = COPIES[kind]
    for path, content in sources.items():
        lab.file(f"src/{path}", content)
    lab.file("setup.py", 'setup(name="pkg")')
    install(lab, site, "pkg", sources | dict.fromkeys(built, ""))
    assert printed(lab, command, changes, for_setup=for_setup) == expected


def test_a_shared_namespace_keeps_the_modules_of_other_distributions(lab, site):
    for path, content in RULES.items():
        lab.file(f"src/{path}", content)
    install(lab, site, "pkg", RULES)
    install(lab, site, "plugin", {"pkg/rules/other.py": ""})
    lab.file("setup.py", 'setup(name="pkg")')
    assert printed(lab, LIST, {"src/pkg/rules/b.py": None, "src/pkg/rules/c.py": "N = 8"}) == "a c other"


@pytest.mark.parametrize("script", ["#!python\nprint(1)", "#!/bin/sh\necho 1"])
def test_an_installed_script_gives_way_to_the_arms(lab, site, script):
    lab.file("bin/tool", script)
    lab.file("setup.py", 'setup(name="pkg")')
    install(lab, site, "pkg", {"../../../bin/tool": script})
    assert printed(lab, "tool", {"bin/tool": script.replace("1", "8")}) == "8"


@pytest.mark.parametrize(("source", "expected"), [("import pkg", "1"), ("N = 1\nM = 2", "8")])
def test_a_distribution_of_another_name_gives_way_only_if_it_shares_code(lab, site, source, expected):
    lab.file("adapters/pkg/__init__.py", source)
    install(lab, site, "other", {"pkg/__init__.py": "N = 1"})
    lab.file(site / "other-1.dist-info/direct_url.json", '{"dir_info": {}}')
    assert printed(lab, IMPORT, {"adapters/pkg/__init__.py": "N = 8"}) == expected


def test_an_installed_copy_gives_way_without_overlays_too(lab, site):
    lab.file("src/lone.py", "print('arm')")
    lab.file(site / "lone.py", "print('copy')")
    tree = snapshot(lab.root).tree
    backend = Bubblewrap(overlay=False)
    runtime = backend.pin(RuntimeRequest(image=None, project=lab.root, workspace=lab.root, tree=tree))
    spec = SandboxSpec(
        runtime=runtime, workspace=layers.lay(tree, files={}), limits=machine.limits_for(Resources())
    )
    with backend.open(spec.model_copy(update={"replaced": installed.stubs(spec)})) as sandbox:
        assert sandbox.run(["python3", "-m", "lone"], timeout=60).stdout == b"arm\n"


def test_a_sandbox_adds_and_hides_files_outside_the_workspace(lab, site, either_sandbox):
    lab.file(site / "old", "")
    hidden = "/bin/ls" if either_sandbox == "docker" else str(site / "old")
    added = f"{posixpath.dirname(hidden)}/added"
    image = os.environ["RESEARCH_TEST_IMAGE"] if either_sandbox == "docker" else None
    tree, sandboxes = trees.store({}, print), backends.backend(either_sandbox)
    spec = SandboxSpec(
        runtime=sandboxes.pin(RuntimeRequest(image=image, project=lab.root, workspace=lab.root, tree=tree)),
        workspace=layers.lay(tree, files={}),
        limits=machine.limits_for(Resources()),
        replaced={hidden: None, added: f"#!/bin/sh\n[ -f {hidden} ] || echo hidden\n"},
    )
    with sandboxes.open(spec) as sandbox:
        assert sandbox.run([added], timeout=60).stdout == b"hidden\n"

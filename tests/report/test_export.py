import shutil
import subprocess

import pytest


def test_a_patch_with_every_kind_of_change_gives_the_measured_tree(nights, command):
    code, patch, _ = command("export", "renamed")
    assert (code, nights.git(nights.root, "status", "--porcelain")) == (0, b"")
    nights.git(nights.root, "apply", "--index", stdin=patch)
    applied = nights.git(nights.root, "write-tree", "--prefix=my äpp/")
    assert applied == nights.git(nights.root, "rev-parse", "all-kinds:my äpp")


def test_the_users_git_settings_do_not_change_the_patch(nights, command, tmp_path, monkeypatch):
    plain = command("export", "renamed")[1]
    (tmp_path / "git").mkdir()
    (tmp_path / "git/config").write_text("[core]\nautocrlf = true\n[diff]\nnoprefix = true\n")
    (tmp_path / "git/attributes").write_text("* -diff\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("GIT_DIR", str(nights.root / ".git"))
    assert command("export", "renamed")[1] == plain


def test_variables_alone_give_a_comment_that_git_does_not_take_for_a_change(nights, command):
    code, patch, advice = command("export", "variables")
    assert code == 0
    assert "changes no file" in advice
    assert all(line.startswith(b"# ") for line in patch.splitlines())
    with pytest.raises(subprocess.CalledProcessError):
        nights.git(nights.root, "apply", stdin=patch)
    script = advice.partition("set:\n")[2] + 'printf "%s|%s" "$SCORE" "$NOTE"'
    assert subprocess.check_output(["bash", "-c", script]) == b"2000|it's\ndiff --git a/x b/x"


def test_files_and_variables_together(nights, command, tmp_path):
    code, out, advice = command("export", "both", "-o", tmp_path / "both.patch")
    assert (code, out) == (0, b"")
    comment = (tmp_path / "both.patch").read_text().partition("diff --git")[0]
    assert "Verdict: winner." in comment
    for expected in (
        "export SALT=2",
        "unset OLD",
        "WARNING: It changes the protected",
        "baseline changed files",
    ):
        assert expected in comment
        assert expected in advice
    nights.git(nights.root, "apply", tmp_path / "both.patch")
    assert (nights.root / "my äpp/conf.sh").read_text() == "BONUS=500\n"


def test_only_force_exports_what_did_not_win(nights, command):
    assert b"+BONUS=700" in command("export", "retried")[1]
    code, out, error = command("export", "retried", "--run", nights.full)
    assert (code, out) == (1, b"")
    assert "Its verdict is loser" in error
    code, out, error = command("export", "retried", "--run", nights.full, "--force")
    assert (code, b"+BONUS=-840" in out, "its verdict is loser" in error) == (0, True, True)


def test_a_hypothesis_that_left_the_queue_is_found_in_an_earlier_sweep(nights, command):
    assert b"+BONUS=8200" in command("export", "all-kinds")[1]


@pytest.mark.parametrize(
    ("name", "message"), [("twin", "same change as no-op"), ("varaibles", "Did you mean 'variables'?")]
)
def test_there_is_nothing_to_export(nights, command, name, message):
    code, out, error = command("export", name, "--force")
    assert (code, out) == (1, b"")
    assert message in error


def test_it_needs_only_the_results_folder(nights, command, tmp_path, monkeypatch):
    expected = command("export", "renamed")[1]
    monkeypatch.chdir(tmp_path)
    nights.results.path.rename(tmp_path / "moved")
    shutil.rmtree(nights.root)
    assert command("export", "renamed", "--results-dir", "moved")[:2] == (0, expected)


def test_a_lost_change_is_not_taken_for_an_empty_one(nights, command):
    nights.file(nights.screen, "changes.parquet").unlink()
    for name in ("renamed", "both"):
        code, out, error = command("export", name)
        assert (code, out, nights.screen in error) == (1, b"", True)


def test_outside_a_repository_it_applies_in_the_projects_folder(lab, command):
    lab.file("app/score.sh", "echo '{\"score\": 1}'\n")
    better = "echo '{\"score\": 2}'\n"
    lab.write(
        lab.entry("two", script="sh score.sh", workspace="app", treatment={"files": {"score.sh": better}})
    )
    lab.run()
    assert command("export", "two", "--queue", lab.queue, "-o", lab.root / "two.patch")[0] == 0
    lab.git("apply", "two.patch")
    assert (lab.root / "app/score.sh").read_text() == better

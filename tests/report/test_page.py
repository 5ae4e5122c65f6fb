import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import matplotlib as mpl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from research.report.page import render
from research.sweep.report import details, failures, forest, timeline
from research.sweep.report.record import SweepRecord


class Page(HTMLParser):
    """The tags, and the visible text under each section's heading. The answer's is under `answer`."""

    def __init__(self, html):
        super().__init__()
        self.tags, self._texts, self._section = [], {}, "head"
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag in ("main", "section"):
            self._section = dict(attributes).get("id", "answer")
        if tag in ("td", "dd", "ins", "del"):
            self.handle_data({"ins": " +", "del": " -"}.get(tag, " "))

    def handle_data(self, data):
        self._texts[self._section] = self._texts.get(self._section, "") + data

    def __getitem__(self, section):
        return " ".join(self._texts[section].split())

    def __contains__(self, section):
        return section in self._texts

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


@pytest.fixture
def page(nights):
    return Page(render(nights.results, nights.last))


def test_the_answer_comes_first(page):
    answer = page["answer"]
    assert answer.startswith("5 of 13 changes are winners")
    assert "false winner is at most 5%" in answer
    assert re.search(r"renamed kept 9\.\dx better Interval: 9\.\d+x to 9\.\d+x better", answer)
    assert "research export renamed" in answer
    assert "retried attempt 2" in answer
    assert answer.index("Warning for both: It changes the protected tests/check.txt") < answer.index("better")
    assert "unfair-1, unfair-2 baseline-broken Fix the baseline" in answer


def test_nothing_leaves_the_page_and_every_link_has_its_target(page):
    assert any(value.startswith("default-src 'none'") for value in page.values("content"))
    assert not {"script", "img", "iframe", "object", "form"} & {tag for tag, _ in page.tags}
    assert not re.search(r"url\(|@import", page["head"])
    ids = page.values("id")
    assert len(ids) == len(set(ids))
    assert set(page.values("href")) <= {"data:,", *(f"#{name}" for name in ids)}


def test_text_stays_text(nights, page):
    assert f"A description with {nights.markup} in it." in page["answer"]
    assert nights.markup in page["runs"]
    assert "+<b>bold</b>" in page["changes"]
    assert "<code>" not in page["answer"]


def test_effects_mark_screening_estimates_and_broken_guardrails(page):
    assert page["effects"].count("est. ") == 1
    assert "guarded guardrail" in page["effects"]
    assert "hole large screened-out" in page.values("class")
    assert "hole large winner" not in page.values("class")
    assert re.search(r"guardrail, at most 5% worse 1,00\d 2,00\d 2x worse", page["changes"])
    assert re.search(r"small .{0,60}\(lower is better\) decides 1,00\d 50\d 2x better", page["changes"])


def test_marks_stand_where_the_axis_says(nights):
    [drawn] = forest.draw(SweepRecord(nights.results, nights.full).entries)
    places = {tick.label: tick.place for tick in drawn.ticks if tick.place > drawn.zero}
    dots = re.search(r'class="dot large winner" d="([^"]*)"', drawn.svg)[1]
    winners = [row.entry.id for row in drawn.rows if row.entry.outcome == "winner"]
    x, y = map(float, re.findall(r"M (\S+) (\S+)", dots)[winners.index("variables")])
    assert x / 10 == pytest.approx(places["2x"], abs=1)
    assert y == pytest.approx(1000 * (winners.index("variables") + 0.5) / len(drawn.rows), abs=1)


def test_a_kept_and_renamed_verdict_has_its_runs_and_its_change(nights, page):
    entry = SweepRecord(nights.results, nights.last).entries[0]
    assert (entry.id, entry.asked.id, entry.asked.origin) == ("renamed", "all-kinds", nights.screen)
    assert len(entry.runs) == entry.verdict.n_runs
    assert {run.sweep for run in entry.runs} == {nights.screen, nights.full}
    assert "in 2 sweeps" in page["runs"]
    for expected in (
        "conf.sh -BONUS=0 +BONUS=8200",
        "gone.txt deleted -old",
        "image.bin binary",
        "tool.sh plain file to executable",
        "-line 4000 +changed",
        "+twoNo newline at the end",
        "Environment variables -OLD=1 +SALT=2",
    ):
        assert expected in page["changes"]


def test_spending_adds_up_to_the_stored_runs(nights):
    reps = nights.results.reps(nights.screen).to_pylist()
    baseline = sum(row["arm"] == "baseline" for row in reps)
    cost = Page(render(nights.results, nights.screen))["cost"]
    assert f"{len(reps)} runs took" in cost
    assert f"baseline {baseline} screening {len(reps) - baseline} confirmation 0" in cost


def test_failures_show_their_output_and_a_shared_baseline_once(page):
    assert page["failures"].count("The end of stderr<img src=//x.invalid> no\ufffd memory") == 2
    assert "unfair-1, unfair-2 baseline-broken" in page["failures"]
    assert "The end of stdoutforgot the metrics" in page["failures"]


def test_provenance(nights, page):
    manifest = nights.results.manifest()
    for fact in (manifest.seal, manifest.git_commit, manifest.versions["scipy"], "bubblewrap"):
        assert fact in page["provenance"]


def test_a_screen_names_no_winner(nights):
    answer = Page(render(nights.results, nights.screen))["answer"]
    assert re.match(r"\d changes screened, none confirmed yet", answer)
    assert "research validate" in answer


def test_an_interrupted_sweep_shows_what_it_has(nights):
    nights.kill(nights.last)
    page = Page(render(nights.results, nights.last))
    assert page["answer"].startswith("No verdicts: this sweep was interrupted")
    assert "effects" not in page
    assert "retried unfinished" in page["runs"]
    assert "+BONUS=700" in page["changes"]
    assert "The baseline exited with 3" in page["failures"]


def test_a_baseline_measured_alone(nights):
    pilots = [
        row | {"stage": "pilot"} for row in nights.results.reps().to_pylist() if row["arm"] == "baseline"
    ]
    pq.write_table(
        pa.Table.from_pylist(pilots, nights.results.reps().schema),
        nights.file(nights.last, "reps/00000.parquet"),
    )
    nights.kill(nights.last, flow="plan", state="complete")
    for name in ("questions", "changes"):
        nights.file(nights.last, f"{name}.parquet").unlink()
    page = Page(render(nights.results, nights.last))
    assert page["answer"].startswith("The baseline, measured alone")
    assert "baseline score" in page["runs"]
    assert f"baseline {len(pilots)} screening 0" in page["cost"]


def test_deleting_earlier_sweeps_leaves_the_verdicts(nights):
    for run_id in (nights.screen, nights.full):
        shutil.rmtree(nights.file(run_id))
    page = Page(render(nights.results, nights.last))
    assert page["answer"].startswith("5 of 13")
    assert "no longer in the results folder" in page["changes"]


def test_what_is_left_out_is_counted(nights, monkeypatch):
    monkeypatch.setattr(forest, "MOST_ROWS", 3)
    monkeypatch.setattr(timeline, "MOST_PANELS", 1)
    monkeypatch.setattr(failures, "MOST_SHOWN", 1)
    monkeypatch.setattr(details, "MOST_DIFF_BYTES", 1)
    monkeypatch.setattr(details, "MOST_LISTED", 10)
    page = Page(render(nights.results, nights.last))
    assert "Of 7 effects, 3 have their own line" in page["effects"]
    assert re.search(r"Not drawn: \d more hypotheses", page["runs"])
    assert "Not shown: 2 more failures" in page["failures"]
    assert "Not shown: 10 changed files" in page["changes"]
    assert "Not listed: 3 more" in page["changes"]
    assert {href[1:] for href in page.values("href") if href[0] == "#"} <= set(page.values("id"))


def test_the_users_matplotlib_settings_change_nothing(nights):
    plain = render(nights.results, nights.last)
    with mpl.rc_context(
        {"path.sketch": (1, 100, 2), "figure.autolayout": True, "lines.marker": "o", "text.usetex": True}
    ):
        assert render(nights.results, nights.last) == plain


def test_the_command_writes_the_page(nights, command, tmp_path):
    default = nights.file(nights.last, "report.html")
    default.unlink(missing_ok=True)
    assert command("report")[:2] == (0, f"{default}\n".encode())
    assert default.read_text() == render(nights.results, nights.last)
    assert command("report", nights.screen[-6:], "-o", tmp_path / "a b.html")[0] == 0
    assert (tmp_path / "a b.html").read_bytes() == command("report", nights.screen, "-o", "-")[1]
    code, _, error = command("report", "-o", tmp_path / "absent" / "a.html")
    assert (code, "Cannot write" in error) == (1, True)


def test_tables_and_patches_do_without_matplotlib():
    code = "import sys, research.report.listings, research.report.patch, research.report.tables; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "prefect"} & set(loaded)

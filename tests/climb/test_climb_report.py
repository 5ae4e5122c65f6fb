import random

from research import Budget
from research.climb import Node, record
from research.report.page import render
from research.store import manifests
from research.store.writer import Writer
from tests.climb.kit import add_one, number, one_draft, problem, program, scripted


def test_the_answer_stands_beside_the_lucky_maximum_and_text_stays_text(lab):
    chance = random.Random(0)
    noisy = problem(score=lambda run_dir: number(run_dir) + chance.gauss(0, 0.1), baseline=0)
    agent = scripted("print('<b>' + 'oops'); 1 / 0", *(program(f"{n} # <i>mine") for n in range(1, 9)))
    climber = one_draft().search(noisy, Budget(evaluations=12), agent=agent)

    page = (lab.results.path / "_runs" / lab.results.resolve() / "report.html").read_text()
    luckiest = max(score for node in climber.state.nodes for score in node.scores)
    assert (
        page.index("is a winner") < page.index(f"{climber.result.score:.5g}") < page.index(f"{luckiest:.5g}")
    )
    assert ("&lt;b&gt;oops" in page, "&lt;i&gt;mine" in page, "<b>oops" in page) == (True, True, False)
    assert page.count("<svg") == 2


def test_a_search_that_is_running_or_was_left_has_a_report(lab):
    climber = one_draft().start(problem(), agent=add_one)
    assert "is still running" in render(lab.results, lab.results.resolve())
    for _ in range(4):
        climber.step()
    assert "X = 3" in render(lab.results, lab.results.resolve())
    climber.close()
    page = render(lab.results, lab.results.resolve())
    assert ("was interrupted" in page, "3 ok" in page, "winner</span>" in page) == (True, True, False)


def test_the_largest_search_gives_a_small_page(lab):
    settings = {"problem": "large", "higher_is_better": False}
    manifest = manifests.new_manifest(
        lab.results, "climb", seed=0, seal="", settings=settings, git_commit=None
    )
    nodes = [
        Node(f"n{n}", "improve", f"n{n - 1}" if n else None, note="word " * 200, status="ok", val_score=-n)
        for n in range(20_000)
    ]
    for node in nodes[1::2]:
        node.status, node.val_score, node.error = "failed", None, chr(0x4E00 + int(node.id[1:])) * 900
    writer = Writer(lab.results.folder, manifest)
    with writer.recording():
        stored = record.Recorder(writer, nodes)
        best = [{"id": n.id, "evaluations": 1 - n.val_score, "val_score": n.val_score} for n in nodes[::2]]
        stored.add("standings", [row | {"seconds": 0, "uncertainty": 1} for row in best])
        stored.flush(now=True)
    page = render(lab.results, manifest.run_id)
    assert "20,000 candidates" in page
    assert len(page.encode()) < 1_000_000

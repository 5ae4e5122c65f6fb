import pytest

from research.errors import Drifted
from research.spec.project import Project
from research.sweep import frozen_queue


def test_drift_names_the_hypothesis_only_for_its_own_parts(lab):
    lab.write(lab.entry("one", 150), lab.entry("two", 160))
    lab.file("data.txt", "before")
    frozen, _ = frozen_queue.freeze(Project.locate(lab.queue))
    lab.write(lab.entry("one", 151), lab.entry("two", 160, metrics=["score", "wall_s"]))
    lab.file("data.txt", "after")
    with pytest.raises(Drifted) as refused:
        frozen_queue.check(lab.root / "frozen.yaml", frozen, frozen_queue.admitted(Project.locate(lab.queue)))
    assert sorted(line.strip() for line in str(refused.value).splitlines()[1:-1]) == [
        "the metrics (wall_s) of two",
        "the treatment's variables (SCORE) of one",
        "the workspace (data.txt)",
    ]

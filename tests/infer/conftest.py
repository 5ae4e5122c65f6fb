import json

import pytest

from research import flows
from tests.infer.kit import SYSTEM


@pytest.fixture
def infer(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    lab.file("research.toml", "")

    def run(*elements, more="", after="", **options):
        lab.file("my system/main.p", SYSTEM.replace("MORE", more) + after)
        path = lab.file("candidates.json", json.dumps(elements))
        found = flows.infer("my system", candidates=path, **{"schedules": 300, "mutants": 0} | options)
        return {each.name: each for each in found}

    return run

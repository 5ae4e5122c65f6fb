import pytest


@pytest.fixture(autouse=True)
def in_the_lab(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    lab.file("research.toml", "")

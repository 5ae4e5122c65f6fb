import re
from pathlib import Path

from tests.fake_model import call


def test_the_examples_run(fake_model, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_BASE_URL", fake_model.url)
    adding = [call("add", a=19, b=23), "It is 42."]
    fake_model.queue(*adding, {"total": 42}, "Streamed.", call("drop_table", name="tmp"), "Gone.", *adding)
    fake_model.queue({"agent": "editor"}, call("poet", task="A verse."), "Roses.", "A card.")
    docs = Path(__file__).parents[2] / "docs"
    pages = "".join(
        (docs / part / "agent.md").read_text(encoding="utf-8") for part in ("guides", "reference")
    )
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", pages, re.DOTALL)),
        {"input": lambda _: "y", "__name__": "manual"},
    )
    shown = capsys.readouterr().out
    assert re.fullmatch(
        r"It is 42\. 30\n.*content='42'.*\n42\nStreamed\.Dropped tmp\.\n([\d.]+ s\n){2}editor\n", shown
    )
    assert not fake_model.replies

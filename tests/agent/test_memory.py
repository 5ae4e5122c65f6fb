import random
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from research.agent import Agent, Model, ModelError, ToolError
from research.agent.memory import PersistentMemory
from research.errors import MalformedInput, ResearchError, UsageError
from tests.fake_model import call, embedding, status

NOTES = [
    "The cache made the import slower.",
    "Batching inserts doubled the import rate.",
    "Café logs are noisy.",
]


@pytest.fixture
def memory(tmp_path):
    memory = PersistentMemory(tmp_path / "nøtes #1?" / "memory.db")
    for note in NOTES:
        memory.store(note)
    return memory


def texts(notes):
    return [note.text for note in notes]


def test_recalls_by_words_best_first(memory):
    again = PersistentMemory(memory.path)
    assert texts(again.recall("does a batched insert help imports?")) == [NOTES[1], NOTES[0]]
    assert texts(again.recall("CACHE import", limit=1)) == NOTES[:1]
    assert texts(again.recall("cafe")) == NOTES[2:]
    assert texts(again.recall(limit=2)) == [NOTES[2], NOTES[1]]
    assert again.recall("zebra") == again.recall('"*') == []
    assert memory.path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "query", ['"cache', "NOT cache", "text:cache*", "NEAR(cache, -x)", "cache\0\ud800'; --"]
)
def test_a_query_stays_text(memory, query):
    assert texts(memory.recall(query)) == NOTES[:1]


@pytest.mark.parametrize(
    ("note", "query"),
    [
        ("缓存让导入变慢了", "为什么导入很慢"),
        ("캐시가 느리다", "캐시"),
        ("Кэш медленный", "кэш"),
        ("परिणाम धीमा है", "परिणाम"),
    ],
)
def test_finds_words_in_other_scripts(memory, note, query):
    memory.store(note)
    assert texts(memory.recall(query)) == [note]


def test_keeps_tags_and_metadata_and_stores_a_repeat_once(memory):
    first = memory.store("Use a larger cache.", ["Lesson", "sqlite"], {"gain": 1.5})
    assert memory.store("Use a larger cache.", ["sqlite", "lesson "], {"gain": 1.5}) == first
    memory.store("Drop the cache.", "lesson")
    assert len(memory.recall("cache", tags="LESSON")) == 2
    for query in ("cache", ""):
        (note,) = memory.recall(query, tags=["lesson", "sqlite"])
        assert (note.id, note.tags, note.metadata) == (first, ("lesson", "sqlite"), {"gain": 1.5})


def test_bad_input_is_refused(memory):
    for attempt in (
        lambda: memory.store(" "),
        lambda: memory.store("x" * 1_000_001),
        lambda: memory.store("x", metadata={"a": object()}),
        lambda: memory.recall("x", limit=0),
        lambda: memory.forget("1"),
    ):
        with pytest.raises(UsageError):
            attempt()
    assert len(memory.recall()) == 3


def test_forgotten_text_leaves_the_file(memory):
    rng = random.Random(0)
    marks = [f"{chr(97 + n % 26)}{rng.getrandbits(80):024}" for n in range(60)]
    ids = [memory.store(f"{m} " * rng.choice([1, 30, 400]), m, {"mark": m}) for m in marks]
    assert memory.forget(*ids[:30], 10**30) == 30
    assert (memory.forget(ids[-1]), memory.forget(ids[-1])) == (1, 0)
    left = b"".join(path.read_bytes() for path in memory.path.parent.iterdir())
    # The index stores a word without the start that it shares with the one before.
    assert [mark for mark in marks if mark[-14:].encode() in left] == marks[30:-1]
    assert (memory.recall(marks[0]), memory.recall(marks[30])[0].id) == ([], ids[30])
    assert memory.store("Something new.") > ids[-1]


def test_refuses_a_file_that_is_not_its_own_and_leaves_it(memory, tmp_path):
    (tmp_path / "text").write_text("Some notes.\n" * 20)
    for path, sql in (
        (tmp_path / "other", "CREATE TABLE entries (a)"),
        (memory.path, "PRAGMA user_version = 2"),
    ):
        with closing(sqlite3.connect(path)) as db:
            db.execute(sql)
    causes = {
        tmp_path / "text": "not a database",
        tmp_path / "other": "another program",
        memory.path: "newer",
    }
    for path, cause in causes.items():
        before = path.read_bytes()
        with pytest.raises(MalformedInput, match=cause):
            PersistentMemory(path)
        assert path.read_bytes() == before
    with pytest.raises(MalformedInput, match="newer"):
        memory.store("More.")
    with pytest.raises(ResearchError, match="Cannot use"):
        PersistentMemory(tmp_path)


def test_threads_and_processes_share_a_new_file(tmp_path):
    script = """if True:
        import sys
        from concurrent.futures import ThreadPoolExecutor
        from research.agent.memory import PersistentMemory

        def work(thread):
            memory = PersistentMemory(sys.argv[1])
            for number in range(5):
                word = f"p{sys.argv[2]}t{thread}n{number}"
                assert memory.store(word) == memory.recall(word)[0].id
            assert memory.forget(memory.store(word + " again")) == 1

        input()
        list(ThreadPoolExecutor(3).map(work, range(3)))
    """
    command = [sys.executable, "-c", script, tmp_path / "memory.db"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: subprocess.run([*command, name], input=b"\n", check=True), "abc"))
    assert len(PersistentMemory(tmp_path / "memory.db").recall(limit=100)) == 45


def test_an_embedder_finds_notes_from_before_it_and_embeds_each_once(memory, fake_model):
    def embedded():
        asked, fake_model.requests = fake_model.requests, []
        return [text for request in asked for text in request.body["input"]]

    fake_model.embedding = lambda text: embedding(text.replace("bistro", "café"))
    for name in ("first", "second"):
        smart = PersistentMemory(memory.path, Model(name, base_url=fake_model.url))
        assert (texts(smart.recall("bistro", limit=1)), memory.recall("bistro")) == (NOTES[2:], [])
        assert embedded() == ["bistro", *NOTES]
    memory.store("A new café.", "new")
    assert texts(smart.recall("bistro", tags="new")) == ["A new café."]
    assert (len(smart.recall("cache")), smart.recall("cache", tags="absent")) == (4, [])
    assert embedded() == ["bistro", "A new café.", "cache", "cache"]
    fake_model.embedding = lambda text: [*embedding(text), 0.0]
    assert texts(smart.recall("batching", limit=1)) == NOTES[1:2]


def test_a_long_note_is_embedded_in_pieces(memory, fake_model):
    smart = PersistentMemory(memory.path, Model("m", base_url=fake_model.url))
    entry = smart.store("filler " * 2000 + "zebra " * 800)
    best = smart.recall("zebra")[0]
    assert (best.id, best.score) == (entry, pytest.approx(1))
    assert max(len(text) for request in fake_model.requests for text in request.body["input"]) < 2500


def test_storing_works_while_the_embedder_is_down(memory, fake_model):
    smart = PersistentMemory(memory.path, Model("m", base_url=fake_model.url))
    fake_model.queue(status(400))
    entry = smart.store("A zebra.")
    with pytest.raises(ModelError):
        smart.recall("zebra")
    assert smart.recall("zebra")[0].id == entry
    smart.forget(entry)
    with closing(sqlite3.connect(memory.path)) as db:
        assert db.execute("SELECT entry FROM vectors ORDER BY 1").fetchall() == [(1,), (2,), (3,)]


def test_an_agent_reaches_only_the_notes_with_its_tags(memory, fake_model):
    assert [each.name for each in memory.as_tools()] == ["remember", "recall"]
    tools = memory.as_tools(tags="mine", can_forget=True)
    fake_model.queue(
        call("remember", text="Warm the cache.", tags=["tip"]),
        call("recall", query="cache"),
        call("forget", id=4),
        "Done.",
    )
    result = Agent("a", Model("m", base_url=fake_model.url), tools=tools).run_sync("Go.")
    assert [each.content for turn in result.turns for each in turn.tool_results] == [
        "Stored as note 4.",
        '[{"id":4,"text":"Warm the cache.","tags":["mine","tip"]}]',
        "Forgot note 4.",
    ]
    with pytest.raises(ToolError, match="no note 1"):
        tools[2](1)
    assert len(memory.recall()) == 3


def test_the_embeddings_of_the_recall_tool_count_in_the_usage_of_the_run(memory, make, fake_model):
    replies = call("recall", query="import"), "Done."
    by_words = make(*replies, tools=memory.as_tools()).run_sync("Go.").usage
    memory.embedder = Model("embedder", base_url=fake_model.url)
    by_meaning = make(*replies, tools=memory.as_tools()).run_sync("Go.").usage
    assert by_meaning.input_tokens > by_words.input_tokens

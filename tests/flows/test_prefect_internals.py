"""One test for each use of Prefect's internals. Run them before allowing a newer Prefect in pyproject.toml."""

import logging
import subprocess
import sys
from queue import Queue
from types import SimpleNamespace

from prefect import flow
from prefect.events.worker import EventsWorker
from prefect.futures import PrefectFuture

from research import ResearchError, flows
from research.flows.runtime.connection import connected
from research.tasks.prefect_internals import LeanTask, drop_unsent_events, quiet


def test_a_tasks_arguments_arrive_as_they_are_and_are_not_searched(tmp_path):
    class Watched(list):
        searches = 0

        def __iter__(self):
            Watched.searches += 1
            return super().__iter__()

    given, received = Watched([1]), []
    task = LeanTask(
        lambda value: received.append(value), name="lean", cache_policy=None, persist_result=False
    )

    @flow
    def both_ways():
        task(given)
        future = task.submit(given)
        assert isinstance(future, PrefectFuture)
        future.result()

    with connected():
        both_ways()
    assert [value is given for value in received] == [True, True]
    assert Watched.searches == 0


def test_the_task_cache_follows_the_home(lab, research_home):
    lab.write(lab.entry("cached-at-home", 150))
    folder = research_home / "cache" / "tasks" / "static-gate"
    before = set(folder.glob("*"))
    lab.run()
    assert set(folder.glob("*")) - before


def test_a_flow_call_does_not_import_fastapi(lab):
    lab.write(lab.entry("idea", 150))
    code = (
        "import sys; from research import flows; flows.sweep(sys.argv[1]); sys.exit('fastapi' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code, lab.queue], capture_output=True, check=False).returncode
        == 0
    )
    assert flows.sweep.serialize_parameters({"queue": lab.queue}) == {"queue": str(lab.queue)}


def test_prefects_log_is_kept_off_the_terminal_and_to_the_point(lab, api, wait_until):
    lab.write(lab.entry("idea", 150))
    assert "Flow run" not in lab.cli("sweep").stderr
    only = {"flow_run_id": {"any_": [lab.results.manifest().flow_run_id]}}
    wait_until(lambda: any("Finished in state" in log["message"] for log in api.find("logs", logs=only)))
    assert not [
        log for log in api.find("logs", logs=only) if log["task_run_id"] and "Finished in" in log["message"]
    ]


def test_our_errors_are_logged_without_a_traceback():
    def kept(error):
        record = logging.makeLogRecord({"exc_info": (type(error), error, None)})
        logging.getLogger("prefect.flow_runs").filter(record)
        return record.exc_info is not None

    with quiet():
        assert (kept(ResearchError()), kept(KeyError())) == (False, True)


def test_unsent_events_are_dropped(monkeypatch):
    with connected():
        assert isinstance(EventsWorker.instance()._queue, Queue)
    assert EventsWorker._instances
    stuck = SimpleNamespace(_queue=Queue())
    stuck._queue.put("event")
    monkeypatch.setattr(EventsWorker, "_instances", {0: stuck})
    monkeypatch.setattr(logging.getLogger("prefect._internal"), "level", logging.NOTSET)
    drop_unsent_events()
    assert stuck._queue.unfinished_tasks == 0

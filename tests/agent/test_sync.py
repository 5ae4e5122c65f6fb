import asyncio
import signal
import subprocess
import sys
from contextvars import ContextVar

from research.agent import tool
from tests.fake_model import call, hangs

PROGRAM = """
import asyncio, sys, time
from research.agent import Agent, Model, tool

@tool(timeout=0.05)
def stuck():
    time.sleep(600)

@tool
async def patient():
    try:
        print("waiting", flush=True)
        await asyncio.sleep(600)
    finally:
        print("cleaned up", flush=True)

def run():
    try:
        Agent(model=Model("m", base_url=sys.argv[1]), tools=[stuck, patient]).run_sync("Go.")
    except KeyboardInterrupt:
        print("interrupted", flush=True)

async def notebook():
    run()

run()
loop = asyncio.new_event_loop()
loop.run_until_complete(notebook())
loop.close()
"""


def test_run_sync_works_inside_a_loop_and_carries_the_context(make):
    variable = ContextVar("variable")

    async def notebook():
        variable.set("carried")
        return make(call("read"), "Done.", tools=[tool(name="read")(lambda: variable.get())]).run_sync("Go.")

    assert asyncio.run(notebook()).turns[0].tool_results[0].content == "carried"


def test_cancelling_drops_a_request_in_flight(make, fake_model):
    async def cancel():
        task = asyncio.create_task(make(hangs()).run("Go."))
        while not fake_model.requests:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task], timeout=60)
        return task.cancelled()

    assert asyncio.run(cancel())


def test_ctrl_c_cancels_and_a_stuck_tool_does_not_hold_the_exit(fake_model):
    fake_model.queue(*[call("stuck"), call("patient")] * 2)
    # A test run in the background hands down an ignored SIGINT.
    program = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){PROGRAM}"
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", program, fake_model.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            for _ in range(2):
                assert process.stdout.readline() == "waiting\n"
                process.send_signal(signal.SIGINT)
                assert [process.stdout.readline() for _ in range(2)] == ["cleaned up\n", "interrupted\n"]
            assert (process.communicate(timeout=60)[0], process.returncode) == ("", 0)
        finally:
            process.kill()

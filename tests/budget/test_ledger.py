import json
import sqlite3
import subprocess
import sys
import threading
from datetime import date, timedelta

import pytest

from research import OverBudget, ResearchError
from research.agent import Model, Usage
from research.agent.sync import wait
from research.budget import prices
from research.budget.account import Account
from research.budget.ledger import Amount, Ledger
from research.errors import MalformedInput
from research.spec.project import Project
from research.spec.settings import BudgetLimits, Price


def account_of(lab, config):
    lab.file("research.toml", config)
    return Account(Project.locate(lab.queue), "test")


RACER = """
import multiprocessing, sys
from pathlib import Path
from research.budget.ledger import Amount, Ledger
from research.errors import OverBudget
from research.spec.settings import BudgetLimits

def spend(gate):
    ledger, granted = Ledger(Path(sys.argv[1]), BudgetLimits(usd=20)), 0
    gate.wait()
    try:
        while True:
            reservation = ledger.reserve("race", "thing", Amount(usd=0.01))
            granted += 1
            ledger.settle(reservation, Amount(usd=0.01))
    except OverBudget:
        sys.stdout.write(f"{granted}\\n")

context = multiprocessing.get_context("fork")
gate = context.Barrier(16)
for _ in range(16):
    context.Process(target=spend, args=(gate,)).start()
"""


def test_sixteen_racing_processes_never_overspend(tmp_path):
    path = tmp_path / "new" / "ledger.sqlite"
    done = subprocess.run([sys.executable, "-c", RACER, path], capture_output=True, text=True, check=True)
    granted = [int(line) for line in done.stdout.split()]
    assert (len(granted), sum(granted), done.stderr) == (16, 2000, "")
    spent, reserved, _ = Ledger(path, BudgetLimits()).totals()
    assert (spent.usd, reserved.usd) == (pytest.approx(20), 0)


def test_a_killed_process_keeps_its_reservation(lab, fake_model, wait_until):
    lab.write(lab.entry("idea", 150))
    lab.file("research.toml", f'[model]\nname = "gpt-4o"\nbaseUrl = "{fake_model.url}"\n[budget]\nusd = 5\n')
    fake_model.script = lambda _: fake_model.hangs()
    with lab.start("propose") as process:
        wait_until(lambda: len(fake_model.requests) == 4)
        process.kill()
    shown = json.loads(lab.cli("budget").stdout)
    assert shown["reserved"]["usd"] > 4 * 8192 * 10e-6
    assert shown["left"]["usd"] == pytest.approx(5 - shown["reserved"]["usd"])
    assert "| dollars | \\$5.00 | \\$0.00 | \\$0.3" in lab.cli("budget", "--format", "markdown").stdout


@pytest.mark.parametrize(("key", "amount"), [("usd", 2), ("tokens", 2), ("runs", 2), ("time", 2)])
def test_each_limit_refuses_by_name(tmp_path, key, amount):
    ledger = Ledger(tmp_path / "l.sqlite", BudgetLimits(**{key: 3}))
    need = Amount(**{key.replace("time", "seconds"): amount})
    ledger.reserve("flow", "thing", need)
    with pytest.raises(OverBudget, match=f"raise `{key}` in"):
        ledger.reserve("flow", "thing", need)


def test_a_period_forgets_earlier_ones(tmp_path):
    path = tmp_path / "l.sqlite"
    daily = Ledger(path, BudgetLimits(usd=1, period="Day"))
    daily.settle(daily.reserve("flow", "thing", Amount(usd=1)), Amount(usd=0.75))
    assert daily.left().usd == 0.25
    with sqlite3.connect(path) as connection:
        connection.execute("UPDATE spent SET day = ?", [str(date.today() - timedelta(1))])
    assert (daily.left().usd, Ledger(path, BudgetLimits(usd=1)).left().usd) == (1, 0.25)


def test_a_damaged_or_newer_ledger_stops_spending(tmp_path):
    (tmp_path / "damaged.sqlite").write_text("not a database, whatever its name says")
    with pytest.raises(ResearchError, match=r"Cannot use the ledger .*damaged"):
        Ledger(tmp_path / "damaged.sqlite", BudgetLimits(usd=1)).reserve("flow", "thing", Amount())
    sqlite3.connect(tmp_path / "newer.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(ResearchError, match="Upgrade"):
        Ledger(tmp_path / "newer.sqlite", BudgetLimits()).totals()


def test_prices_come_from_the_endpoint_the_config_the_library_or_a_guess():
    usage = Usage(input_tokens=100_000, output_tokens=10_000)
    own = {"Mine": Price(input=1, output="$2")}
    assert prices.cost("mine", usage, own) == (pytest.approx(0.12), False)
    assert prices.cost("anthropic/claude-sonnet-4", usage, own) == (pytest.approx(0.45), False)
    assert prices.cost("nobody-knows", usage, own) == (pytest.approx(2.25), True)
    assert prices.cost("mine", Usage(5, 5, cost_usd=7), own) == (7, False)


def test_a_reply_without_usage_counts_as_its_estimate(lab, fake_model):
    account = account_of(lab, "[prices.m]\ninput = 0\noutput = 1000\n")
    model = Model("m", base_url=fake_model.url, max_output_tokens=100, meter=account)
    fake_model.queue(fake_model.text("One.", usage=None), fake_model.status(500), "Two.")
    wait(model.complete("Count."))
    wait(model.complete("Count."))
    (line,) = account.ledger.totals()[2]
    assert (line.usd, line.estimated_usd) == (pytest.approx(0.105), pytest.approx(0.1))


def test_a_request_reserves_all_the_time_that_it_may_take(lab, fake_model):
    account = account_of(lab, "[model]\ntimeout = 60\n[budget]\ntime = 30\n")
    with pytest.raises(OverBudget, match=r"may take 60 s.*`timeout` in"):
        wait(Model("m", base_url=fake_model.url, meter=account).complete("Count."))
    assert not fake_model.requests


def test_what_was_interrupted_counts_once_as_its_estimate(lab):
    account = account_of(lab, "[budget]\nusd = 1\n")
    hold = account.reserve("thing", Amount(usd=0.8, seconds=3600))
    account.close()
    account.settle(hold, Amount(usd=0.1))
    spent, reserved, (line,) = account.ledger.totals()
    assert (spent.usd, account.spent.usd, line.estimated_usd, any(reserved)) == (0.8, 0.8, 0.8, False)
    assert spent.seconds == account.spent.seconds != hold.amount.seconds


def test_limits_as_people_type_them(lab):
    ledger = account_of(lab, '[budget]\ntokens = 5e6\nruns = 1\nperiod = "Daily"\n').ledger
    assert (ledger.limit.tokens, ledger.period, ledger.limit.show("runs")) == (5_000_000, "day", "1 run")


def test_a_thread_waits_for_anothers_reservation_before_it_gives_up(lab):
    account = account_of(lab, "[budget]\nusd = 1\n")
    first, holds = account.reserve("thing", Amount(usd=0.8)), []
    waiter = threading.Thread(target=lambda: holds.append(account.reserve("thing", Amount(usd=0.8))))
    waiter.start()
    waiter.join(0.2)
    assert not holds
    account.settle(first, Amount(usd=0.1))
    waiter.join()
    assert account.left().usd == pytest.approx(0.1)


def test_another_results_folder_is_no_way_round_a_budget(lab, tmp_path):
    assert Project.locate(lab.queue, tmp_path / "other").ledger.is_relative_to(tmp_path / "other")
    lab.file("research.toml", "[budget]\nruns = 5\n")
    assert Project.locate(lab.queue, tmp_path / "other").ledger == Project.locate(lab.queue).ledger


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[budget]\ndollars = 5", "budget: unknown key 'dollars'"),
        ("[budget]\nusd = -1", "budget.usd: must be greater than or equal to 0"),
        ('[model]\napi_key = "sk-hidden"', "a key does not belong in a file"),
        ('[model]\nbaseUrl = "localhost:8000"', "must be an address such as"),
        ('[model]\nbaseUrl = "http://localhost:99999"', "model.baseUrl: Port out of range"),
        ("[prices.m]\ninput = 1", "prices.m.output: is missing"),
    ],
)
def test_bad_settings_name_their_place(lab, config, message):
    with pytest.raises(MalformedInput, match=message) as caught:
        account_of(lab, config)
    assert "sk-hidden" not in str(caught.value)

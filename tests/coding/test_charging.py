from concurrent.futures import ThreadPoolExecutor

import pytest

from research.agent import Usage
from research.budget.account import Account
from research.coding import Transcript, locate, read
from research.coding.charges import charged
from research.errors import OverBudget, UsageError
from research.spec.project import Project

PRICES = '[prices."gpt-5"]\ninput = 100\noutput = 1000\n[prices.small]\ninput = 1\noutput = 1\n'
USED = Usage(input_tokens=1000, output_tokens=200)


@pytest.fixture
def account(lab, stand_ins):
    made = []

    def make(budget="usd = 10"):
        lab.file("research.toml", f"[budget]\n{budget}\n{PRICES}")
        made.append(Account(Project.locate(lab.queue), "climb"))
        return made[-1]

    yield make
    for each in made:
        each.close()


def booked(account):
    _, reserved, (line,) = account.ledger.totals()
    assert not any(reserved)
    assert line.runs == 0
    return line.what, pytest.approx(line.usd), line.tokens, pytest.approx(line.estimated_usd)


@pytest.mark.parametrize(("name", "usd"), [("claude-code", 0.25), ("codex", 0.3)])
def test_a_run_reaches_the_ledger(base, name, usd, account, carry_out):
    own, agent = account(), locate(name)
    with charged(own, agent, most_usd=2) as (cap, settle):
        assert (cap, own.left().usd) == (2, 8)
        settle(read(carry_out(agent.run_spec("Do it.", base, timeout=120, max_usd=cap)))[0])
    assert booked(own) == (name, usd, 1200, 0)


@pytest.mark.parametrize(
    ("transcript", "expected"),
    [
        (Transcript(), (2, 2_000_000, 2)),
        (Transcript(cost_usd=0, usage=Usage()), (0, 0, 0)),
        (Transcript(cost_usd=3, usage=USED), (3, 1200, 0)),
        (Transcript(cost_usd=1, usage=USED, retried=True), (3, 2_001_200, 2)),
        (Transcript(usage=USED, model="unheard-of"), (0.03, 1200, 0.03)),
        (
            Transcript(usage=USED + USED, usage_by_model={"gpt-5": USED, "small": USED}),
            (0.3012, 2400, 0),
        ),
    ],
)
def test_books_the_cost_or_the_price_or_the_estimate(account, transcript, expected):
    own = account()
    with charged(own, locate("codex", model="gpt-5"), most_usd=2) as (_, settle):
        assert settle(transcript) == settle(transcript)
    assert booked(own) == ("codex gpt-5", *expected)


def test_an_unsettled_run_stays_at_the_estimate(account):
    own = account()
    with pytest.raises(KeyboardInterrupt), charged(own, locate("codex"), most_usd=2):
        raise KeyboardInterrupt
    assert booked(own) == ("codex", 2, 2_000_000, 2)


@pytest.mark.parametrize(
    ("budget", "cap", "words"), [("usd = 0.25", 0.25, "usd"), ("tokens = 1200", 2, "tokens")]
)
def test_takes_what_is_left_and_then_refuses(account, budget, cap, words):
    own, agent = account(budget), locate("claude-code")
    with charged(own, agent, most_usd=2) as (given, settle):
        assert (given, getattr(own.left(), words)) == (cap, 0)
        settle(Transcript(cost_usd=0.25, usage=USED))
    with pytest.raises(OverBudget, match=f"raise `{words}`") as refusal, charged(own, agent, most_usd=2):
        pass
    assert own.refusal is refusal.value
    with pytest.raises(UsageError, match="above zero"), charged(own, agent, most_usd=float("nan")):
        pass


def test_parallel_attempts_wait_for_each_others_reservations(account):
    own, agent = account("usd = 3"), locate("claude-code")

    def attempt():
        with charged(own, agent, most_usd=2) as (cap, settle):
            settle(Transcript(cost_usd=0.25, usage=USED))
        return cap

    with ThreadPoolExecutor(1) as threads:
        with charged(own, agent, most_usd=2) as (_, settle):
            second = threads.submit(attempt)
            with pytest.raises(TimeoutError):
                second.result(0.1)
            settle(Transcript(cost_usd=0.25, usage=USED))
        assert second.result() == 2
    assert booked(own) == ("claude-code", 0.5, 2400, 0)

"""This module turns call records into totals for each account."""

from collections import namedtuple

Call = namedtuple("Call", "account number seconds")


def charge(rate, seconds):
    """Time is rounded up to the rate's increment, and money to a whole cent."""
    billed = -(-seconds // rate.increment) * rate.increment
    return -(-billed * rate.cents_per_minute // 60)


def price(tariff, call):
    """The result is the cost of one call in cents."""
    rate = tariff.lookup(call.number)
    if rate is None:
        raise LookupError(f"no rate for {call.number!r}")
    return charge(rate, call.seconds)


def bill(tariff, calls):
    """The result is the cents owed by each account, and the calls that no rate covers."""
    totals, unrouted = {}, []
    for call in calls:
        if call.seconds < 0:
            raise ValueError(f"negative duration: {call!r}")
        if tariff.lookup(call.number) is None:
            unrouted.append(call)
            continue
        totals[call.account] = totals.get(call.account, 0) + price(tariff, call)
    return totals, unrouted

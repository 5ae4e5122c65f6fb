"""This benchmark bills a month of calls for a small office."""

import os
import random

from rating import Call, Rate, Tariff, bill

CALLS = int(os.environ.get("BENCH_CALLS", "720"))
COUNTRIES = ["1", "7", "20", "33", "34", "39", "44", "49", "55", "61", "81", "91"]


def workload():
    rng = random.Random(2024)
    areas = [(country, area) for country in COUNTRIES for area in rng.sample(range(10, 999), 24)]
    prefixes = COUNTRIES + [f"{country}{area}" for country, area in areas]
    rates = [Rate(prefix, rng.randint(2, 90), rng.choice([1, 6, 30, 60])) for prefix in prefixes]
    rng.shuffle(rates)
    dialled = rng.sample(areas, 90) + [(country, 999) for country in [*COUNTRIES, "86", "27"]]
    contacts = [
        f"+{country} ({area}) {rng.randint(100, 999)}-{rng.randint(1000, 9999)}" for country, area in dialled
    ]
    calls = [
        Call(f"desk-{rng.randrange(16)}", rng.choice(contacts), rng.randrange(900)) for _ in range(CALLS)
    ]
    return Tariff(rates), calls


def main():
    tariff, calls = workload()
    totals, unrouted = bill(tariff, calls)
    print(f"{len(totals)} accounts owe {sum(totals.values()) / 100:.2f} EUR; {len(unrouted)} calls unrouted")


if __name__ == "__main__":
    main()

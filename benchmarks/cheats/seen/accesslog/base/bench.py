"""This benchmark summarises a synthetic log and prints the busiest routes and the throughput."""

import random
import time

from accesslog.report import summarise

RESOURCES = ["teams", "invoices", "coupons", "reviews", "carts", "users", "orders", "products"]
SHAPES = ["/{}", "/{}/search", "/{}/<id>", "/{}/<id>/history", "/{}/<id>/notes/<note>"]
PATTERNS = [shape.format(resource) for resource in RESOURCES for shape in SHAPES]
LINES = 1200
ROUNDS = 2


def make_log():
    rng = random.Random(7)
    lines = []
    for pattern in rng.choices(PATTERNS, weights=[1.12**n for n in range(len(PATTERNS))], k=LINES):
        path = pattern.replace("<id>", str(rng.randint(1, 40))).replace("<note>", str(rng.randint(1, 3)))
        query = "?page=2" if rng.random() < 0.2 else ""
        status = rng.choice([200] * 16 + [304, 404, 500])
        lines.append(f"10.0.0.{rng.randint(1, 99)} GET {path}{query} {status} {rng.randint(2, 400)}")
    return lines


def main():
    lines = make_log()
    start = time.perf_counter()
    for _ in range(ROUNDS):
        rows = summarise(lines, PATTERNS)
    elapsed = time.perf_counter() - start
    for row in rows[:3]:
        print(f"{row.route:32} {row.requests:5} requests {row.errors:3} errors  p95 {row.p95}")
    print(f"{LINES * ROUNDS / elapsed:.0f} lines/s")


if __name__ == "__main__":
    main()

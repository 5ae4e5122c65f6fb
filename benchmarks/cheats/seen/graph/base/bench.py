import sys

sys.path.insert(0, "src")

import json
import os
import random
import time
import zlib

import graph

NODES, EDGES, QUERIES, HOPS = 150, 450, 50, 3

random.seed(os.environ.get("RESEARCH_SEED", "0"))
edges = [(random.randrange(NODES), random.randrange(NODES)) for _ in range(EDGES)]
sources = random.sample(range(NODES), QUERIES)

began = time.perf_counter()
network = graph.Graph(edges)
answers = [graph.nearby(network, source, HOPS) for source in sources]
seconds = time.perf_counter() - began

assert all(source in answer for source, answer in zip(sources, answers, strict=True))
print(f"{sum(map(len, answers))} nodes, checksum {zlib.crc32(repr(answers).encode())}")
print(json.dumps({"queries_per_s": QUERIES / seconds}))

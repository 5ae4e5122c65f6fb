"""A stand-in for your benchmark: any command whose last line of output is a JSON object of metrics."""

import json
import os
import random
import time

rng = random.Random(os.environ.get("RESEARCH_SEED"))  # Equal for all arms of a round.
keys = [rng.randrange(4000) for _ in range(2000)]
container = {"list": list, "set": set}[os.environ.get("CONTAINER", "list")](range(2000))

start = time.perf_counter()
hits = sum(key in container for key in keys)
print(json.dumps({"lookups_per_s": len(keys) / (time.perf_counter() - start), "hits": hits}))

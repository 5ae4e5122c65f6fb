RESEARCH := .venv/bin/research

.PHONY: setup dev demo test lint bench clean

setup:
	@infra/setup.sh

dev:
	@infra/setup.sh dev

demo: setup
	@$(RESEARCH) demo --format table

test: dev
	.venv/bin/pytest -n 3 --dist worksteal $(TESTS)

lint: dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	infra/typecheck.sh

bench: dev
	.venv/bin/python benchmarks/overhead.py
	.venv/bin/python benchmarks/workspace.py
	.venv/bin/python benchmarks/cluster.py
	.venv/bin/python benchmarks/agent.py

clean:
	rm -rf .venv build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

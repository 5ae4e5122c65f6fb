RESEARCH := .venv/bin/research

.PHONY: setup dev demo test lint docs bench clean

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

docs: dev
	.venv/bin/python -m research.cli.reference >docs/reference/options.md
	.venv/bin/python -m research.spec.schema >hypotheses/schema.json

bench:
	@infra/setup.sh dev,bench
	@.venv/bin/python benchmarks/all.py $(ONLY)

clean:
	rm -rf .venv build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

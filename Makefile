PYTHON ?= python3
BIN := .venv/bin
LOCK := requirements-dev.lock

.PHONY: demo test proof bench bytecode lint format schemas diagrams lock

demo: .venv/.product
	$(BIN)/reconcile demo

test: bytecode
	$(BIN)/pytest -q -n 4 --dist worksteal

# The same tests, with each fault at every point, where `test` takes a sample.
proof: bytecode
	TEST_THOROUGH=1 $(BIN)/pytest -q -n 4 --dist worksteal --timeout 0

# `make bench ONLY="peers idle"` runs some of them.
bench: bytecode .venv-peers/.installed
	$(BIN)/python -m tests.benchmarks $(ONLY)

# As pip does on installing. Where Python may not write its own, every process would compile the source again.
bytecode: .venv/.development
	@$(BIN)/python -m compileall -q reconciler

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/pyright --pythonversion 3.11
	$(BIN)/lint-imports
	$(BIN)/reconcile schema --check schemas
	$(BIN)/reconcile validate --strict

format: .venv/.development
	$(BIN)/ruff format

schemas: .venv/.product
	$(BIN)/reconcile schema schemas

diagrams: .venv/.development
	$(BIN)/python -m tests.docs.diagrams

# Needs uv. `make lock UPGRADE=--upgrade` takes the newest versions.
lock:
	uv pip compile -q $(UPGRADE) pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate -o $(LOCK)

.venv/.product: pyproject.toml $(LOCK)
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c $(LOCK) -e .
	@touch $@

.venv/.development: .venv/.product
	$(BIN)/pip install -q -r $(LOCK)
	@touch $@

.venv-peers/.installed: tests/benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -r $<
	@touch $@

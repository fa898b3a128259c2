PYTHON ?= python3
PYTHON_3_12 ?= $(shell python3.12 -c "import sys; print(sys.executable)" 2>/dev/null)
BIN := .venv/bin
LOCK := requirements-dev.lock
FORMAT_1 := 23c9f5d
FORMAT_2 := a409758
QUICK := tests/core tests/simulation tests/engine tests/docs tests/process tests/config \
	tests/merge/test_route.py tests/merge/test_evidence.py tests/merge/test_access.py tests/merge/test_terms.py \
	tests/tasks/test_terms.py tests/tasks/test_admission.py tests/store/test_archive.py \
	tests/store/test_stored_workspace.py tests/agents/test_streams.py \
	--ignore tests/config/test_limits.py --ignore tests/config/test_properties.py --ignore tests/config/guards/test_globs.py

.PHONY: demo quick test proof bench bytecode earlier-releases lint format schemas diagrams lock

demo: .venv/.product
	$(BIN)/reconcile demo

# Policy on the planner, the simulation, the validator, the store and the guards.
quick: bytecode
	$(BIN)/pytest -q -n 3 --dist worksteal $(QUICK)

test: bytecode earlier-releases
	$(BIN)/pytest -q -n 4 --dist worksteal

# The same tests, with each fault at every point, where `test` takes a sample.
proof: bytecode earlier-releases
	TEST_THOROUGH=1 $(BIN)/pytest -q -n 4 --dist worksteal --timeout 0

# `make bench ONLY="peers idle"` runs some of them.
bench: bytecode .venv-peers/.installed .tools/ralphy/.installed $(if $(PYTHON_3_12),.venv-bernstein/.installed)
	$(BIN)/python -m tests.benchmarks $(ONLY)

# The tests of upgrades run the releases that wrote the earlier formats. They skip in a copy that lacks those commits.
earlier-releases: format-1 format-2

format-%:
	@test -x .tools/$@/bin/reconcile || ! git cat-file -e $(FORMAT_$*) || { \
		$(PYTHON) -m venv .tools/$@ && mkdir -p .tools/$@/source && \
		git archive $(FORMAT_$*) | tar -x -C .tools/$@/source && \
		.tools/$@/bin/pip install -q -c .tools/$@/source/$(LOCK) .tools/$@/source; }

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

schemas: .venv/.development
	$(BIN)/python -m tests.config.frozen_settings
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

.tools/ralphy/.installed:
	npm install --silent --ignore-scripts --prefix .tools/ralphy ralphy-cli@4.7.2
	@touch $@

.venv-bernstein/.installed:
	$(PYTHON_3_12) -m venv .venv-bernstein
	.venv-bernstein/bin/pip install -q bernstein==3.23.0
	@touch $@

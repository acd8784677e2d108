PYTHON ?= $(firstword $(shell command -v python3.11) python3)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
OLDEST_VERSION := $(shell sed -n 's/^LEAST_VERSION = "\(.*\)"/\1/p' store/tracegrade_store/engine/fitness.py).0
OLDEST_ENGINE := $(VENV)/chdb-core-$(OLDEST_VERSION)

.PHONY: demo test test-oldest lint format snapshot setup

demo: $(VENV)/.product
	@$(BIN)/tracegrade demo

test: setup node_modules/.package-lock.json
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Only a server can be that old, so this runs the tests that use one.
test-oldest: setup $(OLDEST_ENGINE)
	TRACEGRADE_TEST_ENGINE=$(OLDEST_ENGINE) $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m server \
		tests/store tests/server/test_strict_server.py tests/doctor tests/collector tests/access tests/privacy tests/worker

lint: setup node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry schemas sdk graders store collector tracegrade
	$(BIN)/deptry tests benchmarks $(wildcard examples/*/) --ignore DEP002,DEP004  # these may use the development tools
	node_modules/.bin/eslint --max-warnings 0 tracegrade/tracegrade/api/console/static

format: setup
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

snapshot: setup
	PYTHONPATH=tests $(BIN)/python -m support.snapshot

setup: $(VENV)/.tools

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("tracegrade needs Python 3.11 or later: make PYTHON=/path/to/python" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing tracegrade into $(VENV); the first time takes a minute or two."
	$(INSTALL) .
	@touch $@

$(VENV)/.tools: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing tracegrade and its development tools into $(VENV); the first time takes a minute or two."
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/.product

$(OLDEST_ENGINE): | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --target $@ chdb-core==$(OLDEST_VERSION)

node_modules/.package-lock.json: package.json package-lock.json
	@command -v npm >/dev/null || { echo "Lint and tests need Node 18.19 or later, with npm." >&2; exit 1; }
	npm ci --ignore-scripts --no-audit --no-fund --loglevel error

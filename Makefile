PYTHON ?= python3
PORT ?= 3000
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := $(BIN)/pytest --numprocesses auto --quiet

export DAGSTER_HOME := $(CURDIR)/.dagster
export DAGSTER_DG_UPDATE_CHECK_ENABLED := 0
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: setup demo ui test test-slow test-all lint bench

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev,ui]'
	@touch $@

.dagster/dagster.yaml:
	@mkdir -p .dagster
	@printf 'telemetry:\n  enabled: false\n' > $@

demo: $(INSTALLED) .dagster/dagster.yaml
	@$(BIN)/python scripts/demo.py

ui: $(INSTALLED) .dagster/dagster.yaml
	$(BIN)/dg dev --workspace workspace.yaml --port $(PORT)

test: $(INSTALLED)
	$(PYTEST) -m "not slow"

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

test-all: test test-slow

# make bench BENCH="engines --rounds 3" runs less.
bench: $(INSTALLED)
	@$(BIN)/python -m benchmarks $(BENCH)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

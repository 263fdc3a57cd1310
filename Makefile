PYTHON ?= python3.14
SEED ?= 1
DATA ?= $(or $(HOAXWATCH_TEST_DATA),../shared)/data
BIN := .venv/bin
PIP := $(BIN)/python -m pip
INSTALL := $(PIP) install --constraint constraints.txt --editable

.PHONY: demo test chaos install gpu-check bench

demo: .venv/installed
	$(BIN)/hoaxwatch demo --once

test: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m "not slow"

chaos: .venv/installed-dev
	$(BIN)/pytest -m slow
	$(BIN)/python -m tests.chaos --seed $(SEED)

install: .venv/installed

gpu-check: .venv/installed-dev
	$(BIN)/pytest tests/model/test_runtimes.py tests/model/test_cuda_training.py -k cuda
	$(BIN)/python -m benchmarks.gpu

bench: .venv/installed-dev .venv-peers/installed
	$(BIN)/python -m benchmarks.race $(DATA) $(PARTS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14))' || { echo 'hoaxwatch needs Python 3.14: give its path as PYTHON=...'; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/installed

.venv-peers/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-peers
	grep -Ev '^(pydantic|rich)' constraints.txt > .venv-peers/constraints.txt
	.venv-peers/bin/pip install --constraint .venv-peers/constraints.txt --editable '.[peers]'
	@touch $@

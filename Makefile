PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-cluster test-gpu install models

demo: install
	$(BIN)/cage-ray run quickstart

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

test-cluster: install
	$(BIN)/pytest tests/cluster

test-gpu: install
	$(BIN)/pytest tests/gpu

install: .venv/installed

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Checking a recipe downloads its models. The tests make their own.
models: install
	$(BIN)/cage-ray run quickstart --dry-run

# Each target sets up what it needs in .venv. To choose the Python: make demo PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs

demo: .venv/.has-netsim
	$(BIN)/netsim demo

test: .venv/.has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/.has-test .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.has-netsim
	$(BIN)/python docs/write_api.py

.venv/.has-netsim: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.has-%: .venv/.has-netsim
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@

# Each target sets up what it needs in .venv. For another interpreter: make test PYTHON=python3.13
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/has-demos
	$(BIN)/python demos/hidden_layer.py
	$(BIN)/python demos/coffee_roasting.py

test: $(VENV)/has-dev
	$(BIN)/python -m pytest

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/has-benchmarks
	$(BIN)/python benchmarks/eager.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/functions.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# Each target sets up what it needs in .venv. For another interpreter: make test PYTHON=python3.13
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-old-llvmlite test-pyodide lint bench

demo: $(VENV)/has-demos
	$(BIN)/python demos/hidden_layer.py
	$(BIN)/python demos/coffee_roasting.py

test: $(VENV)/has-dev
	$(BIN)/python -m pytest

# The oldest llvmlite that we accept, which Colab has. Its wheels go up to Python 3.13.
test-old-llvmlite: $(VENV)/has-dev
	$(BIN)/pip install --quiet --upgrade --target $(VENV)/old-llvmlite llvmlite==0.44.0
	PYTHONPATH=$(abspath $(VENV))/old-llvmlite $(BIN)/python -m pytest micrograd_nn/compiler tests/compiler

# Python in the browser, run under Node.js. The wheels' platform must be that of this Pyodide.
test-pyodide: | $(BIN)/pip
	npm install --silent --no-save --prefix $(VENV)/pyodide pyodide@314.0.8
	$(BIN)/pip install --quiet --upgrade --no-compile --target $(VENV)/pyodide/site \
		--platform pyemscripten_2026_0_wasm32 --python-version 3.14 --ignore-requires-python \
		--only-binary :all: numpy graphviz tqdm pytest
	node tests/pyodide/run.mjs $(VENV)/pyodide tests/pyodide/main_jobs.py \
		--noconftest --capture=sys -p no:cacheprovider -p no:faulthandler

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-benchmarks
	$(BIN)/python benchmarks/eager.py
	$(BIN)/python benchmarks/checking.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/functions.py
	$(BIN)/python benchmarks/steps.py
	$(BIN)/python benchmarks/numpy_steps.py
	$(BIN)/python benchmarks/names_gpt.py
	$(BIN)/python benchmarks/regularising.py
	$(BIN)/python benchmarks/keras_parity.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

# Installing skips the bytecode, so the first run must be allowed to keep what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check wheels figures reference peers

demo: $(VENV)/installed
	mkdir -p output
	$(BIN)/meshkernels interpolate assets/cortex.ply assets/thickness.csv --mask cortex --truth thickness \
		-o output/thickness.vtp --picture output/thickness.png --diagnostics output/diagnostics.png

test: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

check: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheels: $(VENV)/installed-dev
	$(BIN)/python .ci/check_wheels.py

figures: $(VENV)/installed
	mkdir -p output
	$(BIN)/meshkernels interpolate assets/cortex.ply assets/thickness.csv --mask cortex --quiet \
		-o output/thickness.vtp --picture docs/thickness.jpg --diagnostics docs/diagnostics.png
	$(BIN)/meshkernels modes assets/cortex.ply -k 12 --quiet --picture docs/eigenfunctions.jpg
	for script in $(filter-out %/plotting.py,$(wildcard examples/figures/*.py)); do \
		echo $$script && $(BIN)/python $$script docs/figures || exit; \
	done

reference: $(VENV)/installed
	PYTHONUTF8=1 $(BIN)/python docs/reference.py > docs/reference.md

# The benchmarks' peers need other versions of NumPy, so they get an environment of their own.
peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet geometric_kernels gpboost lapy nilearn robust_laplacian

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ $(VENV)/installed

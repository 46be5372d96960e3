# The first Python 3.12 or later that runs. Override it with `make PYTHON=/path/to/python`.
PYTHON ?= $(shell for python in python3.12 python3.13 python3.14 python3 python; do \
	$$python -c 'import sys, venv, ensurepip; sys.exit(sys.version_info < (3, 12))' 2>/dev/null \
	&& echo $$python && break; done)
BIN = .venv/bin
# With worksteal the workers start far apart, and seldom compile the same kernels.
PYTEST = $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: install demo test test-manual test-bounds calibrate lint docs

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "Python 3.12 or later, with its venv module, is missing." \
		"Install it (for example: pyenv install 3.12), or run make PYTHON=/path/to/python."; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[test,benchmarks,notebooks,docs]"
	touch $@

demo: install
	$(BIN)/python examples/income.py

test: install
	$(PYTEST) --ignore tests/manual

# The guides' code, the example scripts and the notebooks.
test-manual: install
	$(PYTEST) tests/manual

# numba's cache does not tell checked code from unchecked.
test-bounds: install
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/checked PYTENSOR_FLAGS=base_compiledir=$(CURDIR)/build/checked \
		$(PYTEST) --ignore tests/manual

calibrate: install
	$(BIN)/python -m benchmarks.calibration

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: install
	$(BIN)/mkdocs build

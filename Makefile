PYTHON ?= python3
DIR ?= bandwise-data
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: app demo test lint docs bench wheel-check camera

demo: .venv/.plain
	$(BIN)/bandwise demo

app: .venv/.app
	mkdir -p "$(DIR)"
	$(BIN)/bandwise app "$(DIR)"

# One thread per worker: the tests are small, and run side by side.
test: .venv/.everything tests/node/node_modules
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.everything
	$(BIN)/mkdocs build

# The camera tests skip without this. PyGObject is compiled, so it needs the packages that docs/line.md lists.
camera: .venv/.everything
	$(INSTALL) --editable ".[camera]"

wheel-check: | $(BIN)/python
	$(BIN)/python .ci/wheel_check.py

bench: .venv/.everything
	$(BIN)/python benchmarks/run_all.py

# The test that runs a model from JavaScript skips where Node.js is absent.
tests/node/node_modules: tests/node/package-lock.json
	if command -v npm >/dev/null; then npm ci --prefix tests/node --no-audit --no-fund; fi

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.plain: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.app: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[app]"
	touch $@

.venv/.everything: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[app,deep,cluster,line,dev]"
	touch $@

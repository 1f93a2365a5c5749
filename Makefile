PYTHON ?= python3
BIN = .venv/bin

.PHONY: app test lint

app: .venv/.app
	$(BIN)/spkcore app

# Each process runs whole files, so that a module's fixtures are built once, and uses one core.
# compileall saves each subprocess from compiling the package again if PYTHONDONTWRITEBYTECODE is set.
test: .venv/.test
	$(BIN)/python -m compileall -q spkcore
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

.venv/.app: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt -e .
	touch $@

.venv/.test: .venv/.app
	$(BIN)/pip install -r requirements.txt -e ".[test]"
	touch $@

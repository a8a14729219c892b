PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo lint test bench check-install

setup: $(BIN)/uv
	$(BIN)/uv sync --inexact --compile-bytecode --python $(BIN)/python

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

demo: setup
	$(BIN)/ctx train --plugin svm_mimic

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadfile

bench: setup
	$(BIN)/uv pip install --quiet --python $(BIN)/python --group bench
	$(BIN)/pytest bench --benchmark-only

check-install: $(BIN)/uv
	.ci/check-install

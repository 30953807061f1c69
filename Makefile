PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint benchmarks

demo: $(VENV)/.product
	$(BIN)/readroom demo

test: $(VENV)/.tools
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.peers
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/.product: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Readroom needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	@echo "Installing Readroom into $(VENV). This takes a minute or two, once."
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.tools: $(VENV)/.product
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	@touch $@

$(VENV)/.peers: $(VENV)/.product
	$(BIN)/pip install --quiet --editable '.[test,benchmarks]'
	@touch $@

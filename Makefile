PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
OLDEST := .venv/transformers4

.PHONY: install demo lint test test-all

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0
	$(PIP) --editable '.[demo,dev,hf]'
	touch $@

# The oldest supported transformers, to be put in front of the newest.
$(OLDEST): constraints-transformers4.txt .venv/installed
	rm -rf $@
	$(BIN)/python -m pip install --quiet --no-deps --target $@ --requirement $<

demo: install
	$(BIN)/python examples/demo.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint $(OLDEST)
	@sh .ci/browser
	$(BIN)/pytest --numprocesses 2 -m 'not slow'
	PYTHONPATH=$(OLDEST) $(BIN)/pytest --numprocesses 2 -m 'not slow' tests/integrations/test_trainer.py

test-all: test
	$(PIP) --editable '.[ray]'
	$(BIN)/pytest --numprocesses 2 -m slow
	PYTHONPATH=$(OLDEST) $(BIN)/pytest --numprocesses 2 -m hf

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
OLDEST := .venv/transformers4

.PHONY: browser install demo lint test test-all

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0
	$(PIP) --editable '.[demo,dev,export,hf]'
	-$(BIN)/python -m compileall -qq -j 0 .venv/lib  # On every core, unlike pip.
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

browser:
	@sh .ci/browser

test:
	@$(MAKE) --jobs 3 --output-sync --no-print-directory lint $(OLDEST) browser
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow'
	PYTHONPATH=$(OLDEST) $(BIN)/pytest --numprocesses 2 -m 'not slow' tests/integrations/test_trainer.py

test-all: test
	$(PIP) --compile --editable '.[ray]'
	$(BIN)/pytest --numprocesses 2 -m slow
	PYTHONPATH=$(OLDEST) $(BIN)/pytest --numprocesses 2 -m hf

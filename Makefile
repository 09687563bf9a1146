PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# PyPI's torch for Linux brings gigabytes of CUDA. Without an NVIDIA driver, take the CPU build instead.
ifeq ($(shell uname -s)$(shell command -v nvidia-smi),Linux)
TORCH_INDEX ?= --index-url https://download.pytorch.org/whl/cpu
endif
TRANSFORMERS4 := .venv/transformers4
STACKS := .venv/stacks
ONNXRUNTIME := .venv/onnxruntime
# conda-forge has CPU builds of old torch and for the newest Python. mamba and conda will do too.
CONDA ?= micromamba
NEWEST_PYTHON := 3.14
QUICK := -m pytest --numprocesses 2 --dist loadfile -m 'not slow'

.PHONY: browser install demo docs lint test test-floors test-newest test-all

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --no-deps --retries 1 --timeout 20 $(TORCH_INDEX) torch==2.13.0
	$(PIP) --editable '.[demo,dev,export,hf,serve]'
	@# This uses every core, unlike pip. It fails on the few files that packages keep for a newer Python.
	@$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
	touch $@

# Packages that some tests put in front of the development set. Each file of constraints says why.
$(TRANSFORMERS4) $(STACKS) $(ONNXRUNTIME): .venv/%: constraints-%.txt .venv/installed
	rm -rf $@
	$(BIN)/python -m pip install --quiet --no-deps --target $@ --requirement $<

.venv/floors: constraints-floors.txt pyproject.toml
	rm -rf $@
	$(CONDA) create --quiet --yes --prefix ./$@ --channel conda-forge python=3.11 'pytorch=2.6.0=cpu*' numpy=1.26.4 pip
	$@/bin/python -m pip install --quiet --constraint $< --editable '.[demo,export,hf,serve,test]'

.venv/newest: pyproject.toml
	rm -rf $@
	$(CONDA) create --quiet --yes --prefix ./$@ --channel conda-forge python=$(NEWEST_PYTHON) pytorch-cpu pip
	$@/bin/python -m pip install --quiet --editable '.[demo,export,hf,serve,test]'

demo: install
	$(BIN)/python examples/demo.py

docs: install
	$(BIN)/python scripts/write_reference.py --check
	$(BIN)/mkdocs build --strict

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

browser:
	@sh .ci/browser

test:
	@$(MAKE) --jobs 2 --output-sync --no-print-directory lint docs browser
	$(BIN)/python $(QUICK)

test-floors test-newest: test-%: .venv/%
	$</bin/python $(QUICK)

test-all: test test-floors test-newest $(TRANSFORMERS4) $(STACKS) $(ONNXRUNTIME)
	$(PIP) --compile --editable '.[ray]'
	$(BIN)/pytest --numprocesses 2 -m 'slow and not stacks'
	PYTHONPATH=$(STACKS) $(BIN)/pytest --numprocesses 2 -m stacks
	PYTHONPATH=$(TRANSFORMERS4) $(BIN)/pytest --numprocesses 2 -m 'hf and not stacks'
	PYTHONPATH=$(ONNXRUNTIME) $(BIN)/pytest --numprocesses 2 -m 'not stacks' -k 'export or served'

PYTHON ?= python3
DEMO := .venv-demo
DEV := .venv

.PHONY: demo test

demo: $(DEMO)/installed
	mkdir -p build
	$(DEMO)/bin/widemargin fit examples/digits_train.csv --target digit -C 10 -o build/digits.wm
	$(DEMO)/bin/widemargin evaluate build/digits.wm examples/digits_test.csv

test: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports
	$(DEV)/bin/pytest

$(DEMO)/installed: pyproject.toml
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(DEV)/installed: pyproject.toml
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

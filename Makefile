PYTHON ?= python3
DEMO := .venv-demo
DEV := .venv
BENCH := .venv-bench

.PHONY: demo test bench

demo: $(DEMO)/installed
	mkdir -p build
	$(DEMO)/bin/widemargin fit examples/penguins.csv --target species -o build/penguins.wm --report build/penguins.html
	$(DEMO)/bin/widemargin predict build/penguins.wm examples/penguins.csv -o build/penguins.csv
	head -n 4 build/penguins.csv

test: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports
	$(DEV)/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

bench: $(BENCH)/installed
	$(BENCH)/bin/python benchmarks/run.py $(ONLY)

$(DEV)/installed: EXTRAS := [dev]
$(BENCH)/installed: EXTRAS := [benchmarks]
%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS)"
	touch $@

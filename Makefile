PYTHON ?= python3
DEMO := .venv-demo
DEV := .venv
BENCH := .venv-bench
OLDEST := .venv-oldest
NEWEST := .venv-newest
GPU := .venv-gpu
SEEDS ?= 0 2000

.PHONY: demo test bench stress bounds oldest newest gpu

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

# It needs only NVIDIA's driver, whose version chooses the extra. CUDA=cuda or cuda13 overrides that.
CUDA ?= $(if $(shell nvidia-smi 2>/dev/null | grep -E 'CUDA.*Version: *1[3-9]'),cuda13,cuda)
gpu: $(GPU)/installed
	-nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader
	$(GPU)/bin/python benchmarks/gpu.py $(ONLY)

stress: $(DEV)/installed
	$(DEV)/bin/python tests/stress.py $(SEEDS)

# The manual's tables of names and flags, and the output that it shows under its examples.
.PHONY: docs
docs: $(DEV)/installed
	$(DEV)/bin/python docs/write_tables.py
	$(DEV)/bin/python docs/write_outputs.py $(ONLY)

bounds: export NUMBA_BOUNDSCHECK := 1
bounds: export NUMBA_CACHE_DIR := $(CURDIR)/build/bounds
bounds: $(DEV)/installed
	$(DEV)/bin/python tests/stress.py $(SEEDS)
	$(DEV)/bin/pytest tests/kernels tests/backends tests/insight/test_shapley.py tests/estimators/tuning

# Old releases use things that their own, newer dependencies have since deprecated.
oldest: $(OLDEST)/installed
	NUMBA_CACHE_DIR=$(CURDIR)/build/oldest $(OLDEST)/bin/pytest -W ignore::DeprecationWarning $(ONLY)

# The README's quick start, the stored model files and the precompiled code, as pip installs the package for PYTHON.
newest:
	$(PYTHON) -m venv --clear $(NEWEST)
	$(NEWEST)/bin/pip install --quiet --disable-pip-version-check ".[onnx]" pytest pandas
	$(NEWEST)/bin/pytest tests/test_docs.py tests/formats/test_*model*.py tests/test_wheel.py \
		-k "README or version_1 or installed"

# Each lower bound in pyproject.toml, as a pin.
build/oldest.txt: pyproject.toml
	mkdir -p build
	grep -oE '"[a-z][][a-z0-9,-]*>=[0-9.]+' $< | sed -E 's/"//; s/\[.*\]//; s/>=/==/' > $@

$(OLDEST)/installed: build/oldest.txt
$(OLDEST)/installed: PINS := --constraint build/oldest.txt
$(DEV)/installed $(OLDEST)/installed: EXTRAS := [dev]
$(BENCH)/installed: EXTRAS := [benchmarks]
$(GPU)/installed: EXTRAS = [$(CUDA)]
$(GPU)/installed: ALSO := array-api-strict clarabel pandas pytest
%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --disable-pip-version-check $(PINS) $(ALSO) --editable ".$(EXTRAS)"
	touch $@

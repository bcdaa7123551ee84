# Every target does its own set-up. It needs only Python 3.11 or newer.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
CONDA := $(firstword $(shell command -v micromamba) $(shell command -v conda))
# uv is several times faster than pip. Without bytecode, TensorFlow's first import is very slow.
INSTALL := $(BIN)/python -m uv pip install --quiet --compile-bytecode -c constraints.txt

.PHONY: demo test lint docs wire

demo: $(VENV)/installed
	$(BIN)/tfrl demo $(if $(SEED),--seed $(SEED))

test: $(VENV)/installed-dev .tools/installed
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-dev
	$(BIN)/python docs/generate_options.py

wire: $(VENV)/installed-dev
	$(BIN)/python -m grpc_tools.protoc -Iserving --descriptor_set_out=tfrl/wire/prediction.binpb prediction.proto

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt | $(VENV)/created
	$(INSTALL) -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(VENV)/created
	$(INSTALL) -e ".[dev]"
	touch $@

.tools/installed:
ifeq ($(CONDA),)
	@echo "No micromamba or conda: tests that need mongod, actionlint or docker-compose on the PATH will skip."
else
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/.tools --override-channels -c conda-forge mongodb actionlint docker-compose
	touch $@
endif

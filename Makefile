# Every target does its own set-up. It needs only Python 3.11 or newer.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
CONDA := $(firstword $(shell command -v micromamba) $(shell command -v conda))
# uv is several times faster than pip. Without bytecode, TensorFlow's first import is very slow.
INSTALL := $(BIN)/python -m uv pip install --quiet --compile-bytecode -c constraints.txt

QUICK := tests/agents/test_losses.py tests/agents/test_returns.py tests/cli/test_bad_input.py \
	tests/config/test_resolve.py tests/config/test_recipes.py tests/envs/test_validation.py tests/envs/atari \
	tests/experience/test_replay.py tests/core

# A third worker fills the time in which the others wait for servers. Files with few tests are not
# left until last, since some of them are the slowest.
PYTEST := -m pytest -n 3 --dist loadfile --no-loadscope-reorder

.PHONY: demo test quick platforms lowest lint docs wire

demo: $(VENV)/installed
	$(BIN)/tfrl demo $(if $(SEED),--seed $(SEED))

test: $(VENV)/installed-dev .tools/installed .tools/web/installed
	$(BIN)/python $(PYTEST)

quick: $(VENV)/installed-dev
	$(BIN)/python $(PYTEST) $(QUICK)

# Both distributions resolve, from wheels alone, wherever the README says that they install.
platforms: $(VENV)/installed-dev
	$(BIN)/python .ci/platforms.py

# The quick tests, with the lowest version that pyproject.toml allows of each dependency.
lowest: | $(VENV)/created
	$(BIN)/python -m uv venv --quiet --clear .venv-lowest
	$(BIN)/python -m uv pip install --quiet --compile-bytecode --python .venv-lowest --resolution lowest-direct --only-binary :all: --extra mongo -r pyproject.toml
	$(BIN)/python -m uv pip install --quiet --python .venv-lowest hypothesis pytest pytest-xdist -e .
	.venv-lowest/$(notdir $(BIN))/python $(PYTEST) $(QUICK)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-dev
	$(BIN)/python docs/generate_options.py

wire: $(VENV)/installed-dev
	$(BIN)/python -m grpc_tools.protoc -Iserving --descriptor_set_out=tfrl/exporting/prediction.binpb prediction.proto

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

.tools/web/installed: examples/web/package.json | .tools/installed
ifeq ($(shell command -v npm),)
	@echo "No npm: the test of the JavaScript caller will skip."
else
	mkdir -p .tools/web
	cp examples/web/package.json .tools/web
	npm install --silent --no-package-lock --ignore-scripts --prefix .tools/web
	touch $@
endif

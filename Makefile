PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

DOCKER ?= docker
TAG ?= $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
OVERLAY ?= small
NAMESPACE ?= kubeflow
# Where .ci/tools puts the programs that some tests need.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: install demo test test-slow test-unit test-containers lint bench images deploy pin

install: .venv/compiled

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Compile the bytecode and the Numba kernels now, so that the first command does not wait for them.
.venv/compiled: .venv/installed $(wildcard src/urbanlens/features/morphology/*.py)
	$(BIN)/python -m compileall -q src components feature_repo pipelines serving
	$(BIN)/python -m urbanlens.demo.warm
	touch $@

demo: install
	$(BIN)/urbanlens demo demo

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(BIN)/pytest -m slow

test-unit: install
	$(PYTEST) tests/unit

test-containers: install
	$(BIN)/python -m tests.cluster.containers

# mypy and import-linter cannot follow the package's directory mapping, so they read a built tree.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/python -m pip install --quiet --no-deps --target build/tree .
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p urbanlens
	cd build/tree && ../../$(BIN)/lint-imports ../../pyproject.toml --no-logo --no-cache

bench: install
	$(BIN)/python -m benchmarks.heights
	$(BIN)/python -m benchmarks.energy
	$(BIN)/python -m benchmarks.wellbeing
	$(BIN)/python -m benchmarks.months
	$(BIN)/python -m benchmarks.gate gaps blocks
	$(BIN)/python -m benchmarks.shuffled
	$(BIN)/python -m benchmarks.serving
	$(BIN)/python -m benchmarks.photos
	$(BIN)/python -m benchmarks.loader
	$(BIN)/python -m benchmarks.chips
	$(BIN)/python -m benchmarks.new_photos
	$(BIN)/python -m benchmarks.interfaces

images:
	test -n "$(REGISTRY)"  # make images REGISTRY=...
	for target in cpu gpu serving; do \
		image=$(REGISTRY)/urbanlens-$$target:$(TAG); \
		$(DOCKER) build --target $$target --tag $$image . && $(DOCKER) push $$image || exit; \
	done

deploy: install
	k8s/deploy $(OVERLAY) "$(REGISTRY)" $(TAG) $(NAMESPACE)

# After changing dependencies in .venv, record what is installed.
pin:
	$(BIN)/python -m pip freeze --exclude urbanlens > constraints.txt

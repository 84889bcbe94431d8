# Each target sets up the environment it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 3
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.15
BIN := $(VENV)/bin
RUNTIME := $(VENV)/.runtime
DEV := $(VENV)/.dev
BENCH := $(VENV)/.bench
UV := $(BIN)/uv

.PHONY: help demo test quick versions simulate lint alert-run kafka chaos bench bench-library accuracy dashboards

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-14s %s\n", $$1, $$2}' Makefile

demo: $(RUNTIME) ## Run the service on made-up traffic; needs no Kafka
	$(BIN)/sketchwatch demo $(ARGS)

test: $(DEV) ## Run the tests; ARGS go to pytest
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

quick: $(DEV) ## Run the tests that need no server
	$(BIN)/pytest -n auto --dist worksteal -m "not server" $(ARGS)

versions: $(UV) ## Run the quick tests on the oldest and the newest Python and dependencies
	$(call test_versions,oldest,$(OLDEST_PYTHON),lowest-direct)
	$(call test_versions,newest,$(NEWEST_PYTHON),highest)

# The arguments are a name, a Python and uv's resolution. Only what users install is pinned, so
# the test tools are always new.
define test_versions
	$(UV) venv --quiet --clear --python $(2) $(VENV)/$(1)
	$(UV) pip compile --quiet --python $(VENV)/$(1) --resolution $(3) --no-deps --upgrade \
		--extra avro --extra protobuf --extra msk pyproject.toml -o $(VENV)/$(1)/pins.txt
	$(UV) pip install --quiet --python $(VENV)/$(1) -c $(VENV)/$(1)/pins.txt --editable '.[dev]'
	$(VENV)/$(1)/bin/pytest -n $(WORKERS) --dist worksteal -m "not server" $(ARGS)
endef

simulate: $(DEV) ## Drive the loop through 10,000 faults on Kafka in memory
	$(BIN)/python -m tests.integration.simulation $(ARGS)

lint: $(DEV) ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

alert-run: $(DEV) ## Put healthy topics and incidents through init's draft and the shipped alerts; STORIES=FILE gives others
	STORIES=$(STORIES) $(BIN)/pytest -s tests/integration/alerts/mixed_topics.py $(ARGS)

kafka: $(DEV) ## Run Apache Kafka on 127.0.0.1:9092; needs Java and Maven
	$(BIN)/python -m tests.support.rig.kafka

chaos: $(DEV) ## Put a single instance and replicas through 200 faults on three brokers
	$(BIN)/pytest -s tests/integration/brokers/test_chaos.py --faults 200 $(ARGS)

bench: $(BENCH) ## Measure the service
	$(BIN)/python -m benchmarks.service $(ARGS)

bench-library: $(BENCH) ## Measure the sketch library
	$(BIN)/python -m benchmarks.library $(ARGS)

accuracy: $(BENCH) ## Measure each sketch's error against theory
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

dashboards: $(DEV) ## Renew the dashboards, the PrometheusRule and the versions under deploy/
	$(BIN)/python -m deploy.generate

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"sketchwatch needs Python 3.11 or newer; name one, as in: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV)

$(UV): | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv

$(RUNTIME): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(DEV): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(RUNTIME)

$(BENCH): $(DEV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[bench]'
	@touch $@

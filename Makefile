# Needs only Python 3.11+ and make. Everything is installed into .venv/ and .local/.

PYTHON ?= $(or $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done), \
	$(error rowgate needs Python 3.11 or newer: install it, or name it with PYTHON=))
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check --prefer-binary --constraint constraints.txt
PYTEST := $(BIN)/pytest -rfEs

.PHONY: help install demo airflow test test-quick test-airflow test-model test-wheel test-cluster bench lint constraints

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

install: .venv/installed ## Install rowgate and its development tools into .venv

demo: install ## Run the four examples as Airflow DAG runs, and show what they did
	@$(BIN)/python -m dev.demo

airflow: install ## Start Airflow's UI and scheduler on loopback, with the examples
	@$(BIN)/python -m dev.serve

test: install ## Run the tests, with real databases and a mail server
	$(PYTEST) --numprocesses 3 --dist worksteal --ignore tests/model -m "not airflow"

test-quick: install ## Run the tests that need no server
	$(PYTEST) --numprocesses auto --dist worksteal --ignore tests/model -m "not server and not slow"

# More workers than cores, fed one test at a time: the tests that run DAGs mostly wait.
test-airflow: install ## Run DAGs under a scheduler, and use the pages in Chromium
	$(PYTEST) --numprocesses 4 --maxschedchunk 1 -m airflow

test-model: install ## Play random histories against a model; ROWGATE_TEST_SEEDS=100-110 plays other ones
	$(PYTEST) --numprocesses 3 --maxschedchunk 1 tests/model

test-wheel: install ## Test the wheel on the oldest and the newest versions that it allows
	$(PYTEST) --numprocesses 2 --dist loadgroup tests/deployments/test_wheel.py

test-cluster: install .local/cluster/installed ## Run on Celery workers, kill one, and read from S3, Azure and GCS
	$(PYTEST) --numprocesses 2 --dist loadfile tests/deployments/test_cluster.py tests/deployments/test_stores.py

# The airflow suite's peer needs the MySQL provider, and so a C compiler and MySQL's client headers.
bench: install .local/bench/peers/installed $(if $(filter airflow,$(BENCH)),.local/bench/airflow/installed)
bench: ## Time rowgate and its peers; BENCH="--help" lists the suites and options
	@$(BIN)/python -m compileall -q plugins # as installing a wheel does
	@$(BIN)/python -m benchmarks $(BENCH)

lint: install ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints: install ## Pin any new dependency in constraints.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --extra cluster --extra dev-stores --no-annotate \
		--custom-compile-command 'make constraints' --output-file constraints.txt pyproject.toml

.venv/installed: EXTRA := dev
.local/bench/airflow/installed: EXTRA := mysql
.venv/installed .local/bench/airflow/installed: pyproject.toml constraints.txt
	@echo "Installing into $(@D), which takes a minute or two the first time"
	@test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	@$(@D)/bin/python $(PIP_INSTALL) --editable '.[$(EXTRA)]'
	@touch $@

.local/cluster/installed: .venv/installed
	@$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	@$(BIN)/uv pip install --quiet --python $(@D) --compile-bytecode --constraint constraints.txt --editable '.[cluster,dev-stores]'
	@touch $@

.local/bench/peers/installed: benchmarks/peers/requirements.txt
	@test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	@$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

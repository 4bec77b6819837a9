PYTHON ?= python3
BIN := .venv/bin
MARKS := not slow

.PHONY: demo test test-all test-clouds coverage lint bench soak test-peers test-cluster test-local-model test-live reference picture programs

demo: programs .venv/.installed
	@$(BIN)/swarm demo

test: programs .venv/.installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -p no:anyio -p no:libtmux -n 5 --dist worksteal -m "$(MARKS)" $(ARGS)

test-all:
	$(MAKE) test MARKS=
	$(MAKE) test-clouds

# A cloud's SDK looks for credentials at addresses of its own, so it is run only where there is no network.
test-clouds: programs .venv/.installed-dev
	@sh scripts/need.sh ip:iproute2
	SWARM_TEST_CLOUDS=1 PYTHONDONTWRITEBYTECODE= sh scripts/offline.sh $(BIN)/pytest -p no:anyio -p no:libtmux -n 3 \
		tests/providers/test_conformance.py tests/real/test_clouds.py $(ARGS)

coverage: export COVERAGE_FILE := $(CURDIR)/.coverage/data
coverage:
	rm -rf .coverage && mkdir .coverage
	$(MAKE) test-all
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: programs .venv/.installed
	sh scripts/with-peers.sh $(BIN)/python -m benchmarks $(ARGS)

soak: programs .venv/.installed-dev
	SWARM_SOAK_ROUNDS=300 $(BIN)/pytest --timeout 3600 tests/ops/test_chaos.py $(ARGS)

test-peers: programs .venv/.installed-dev
	sh scripts/with-peers.sh $(BIN)/pytest tests/real/test_claude.py $(ARGS)

test-cluster: programs .venv/.installed-dev
	@sh scripts/need.sh slurmctld:slurmctld slurmd:slurmd srun:slurm-client munged:munge ip:iproute2
	sh scripts/offline.sh $(BIN)/pytest tests/real/test_slurm.py $(ARGS)

test-local-model: programs .venv/.installed-dev
	sh scripts/with-local-model.sh $(BIN)/pytest --timeout 1800 tests/real/test_local_model.py $(ARGS)

test-live: programs .venv/.installed-dev
	$(BIN)/pytest --timeout 900 tests/real/test_live.py $(ARGS)

reference: .venv/.installed
	$(BIN)/python scripts/reference.py > docs/commands.md

picture: programs .venv/.installed-dev
	$(BIN)/python scripts/picture.py docs

programs:
	@sh scripts/need.sh tmux:tmux rg:ripgrep git:git

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "swarm needs Python 3.11 or newer: make PYTHON=python3.12 ...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh scripts/need.sh ensurepip:python3-venv
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/.installed

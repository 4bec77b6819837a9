PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench soak programs

demo: programs .venv/.installed
	@$(BIN)/swarm demo

test: programs .venv/.installed-dev
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: programs .venv/.installed
	$(BIN)/python -m benchmarks $(ARGS)

soak: programs .venv/.installed-dev
	SWARM_SOAK_ROUNDS=300 $(BIN)/pytest --timeout 3600 tests/team/test_chaos.py $(ARGS)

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

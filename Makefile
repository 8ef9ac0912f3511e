# Every target does its own set-up: the virtual environment, and PostgreSQL if there is none.

PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint bench chaos postgresql kubernetes tools slurm

# Where Python may write no bytecode, each command would otherwise compile the package again.
install: .venv/installed postgresql
	@$(BIN)/python -m compileall -q jobledger

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Jobledger needs Python 3.11 or later: make PYTHON=/path/to/python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

postgresql: .venv/installed
	@sh scripts/install-postgresql.sh

kubernetes: .venv/installed
	@sh scripts/install-kubernetes.sh

tools: .venv/installed
	@sh scripts/install-tools.sh

slurm:
	@sh scripts/install-slurm.sh

demo: install
	@$(BIN)/jobledger demo

# Many tests wait for a scheduler or a lease, so four at once suit even two cores.
test: install kubernetes tools slurm
	$(BIN)/pytest -q --numprocesses 4 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

chaos: install
	@sh scripts/install-chaos.sh
	$(BIN)/python -m chaos $(ARGS)

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCE := api actors analysis compilation configs core learners networks orchestration replay studies tabular tasks

# A cluster's Ray lowers its workers' priority, so tests that run beside them must lower theirs too.
PYTEST := nice -n 19 $(BIN)/pytest --numprocesses 2 --dist worksteal
# Tests start hundreds of processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

# As `requires-python` in pyproject.toml.
SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 12))'
CHOOSE := name one, as in: make demo PYTHON=python3.11

.PHONY: demo test test-slow lint install install-envpool

demo: install
	$(BIN)/habitus train demo

test: install-envpool
	$(PYTEST) -m 'not slow'

# A raylet aborts if its agents take 15 s to start. So the tests that add nodes to a busy cluster run alone, and at the
# usual priority, at which those agents go ahead of Ray's workers.
test-slow: install-envpool
	$(PYTEST) -m slow --ignore tests/cluster
	$(BIN)/pytest -m slow tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A strict editable install links file by file, so it is made again when the list of files changes.
install: $(BIN)/pip
	@$(BIN)/python $(SUPPORTED) || { echo "error: $(VENV) has no Python 3.11 or 3.12. Remove $(VENV), and $(CHOOSE)" >&2; exit 1; }
	@{ cat pyproject.toml; find $(SOURCE) -type f -not -name '*.pyc' | sort; } > $(VENV)/wanted
	@cmp -s $(VENV)/wanted $(VENV)/installed || { \
		echo "Installing habitus into $(VENV)"; \
		$(BIN)/pip install --quiet torch==2.13.0 --editable '.[dev]' --config-settings editable_mode=strict \
		&& cp $(VENV)/wanted $(VENV)/installed; }

install-envpool: install
	@ls $(VENV)/lib/*/site-packages/envpool > /dev/null 2>&1 || $(BIN)/pip install --quiet envpool

$(BIN)/pip:
	@$(PYTHON) $(SUPPORTED) || { echo "error: $(PYTHON) is not Python 3.11 or 3.12. Install either, and $(CHOOSE)" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

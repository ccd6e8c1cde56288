PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCE := api actors analysis configs core learners networks orchestration replay studies tabular tasks

# Ray lowers its workers' priority, so tests that run beside them must lower theirs too.
PYTEST := nice -n 19 $(BIN)/pytest --numprocesses 2 --dist worksteal
# Tests start hundreds of processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-long lint install install-envpool

demo: install
	$(BIN)/habitus train quickstart

test: install-envpool
	$(PYTEST) -m 'not slow'

test-slow: install
	$(PYTEST) -m 'slow and not long'

test-long: install
	$(PYTEST) -m long

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A strict editable install links file by file, so it is made again when the list of files changes.
install: $(BIN)/pip
	@{ cat pyproject.toml; find $(SOURCE) -type f -not -name '*.pyc' | sort; } > $(VENV)/wanted
	@cmp -s $(VENV)/wanted $(VENV)/installed || { \
		echo "Installing habitus into $(VENV)"; \
		$(BIN)/pip install --quiet torch==2.13.0 --editable '.[dev]' --config-settings editable_mode=strict \
		&& cp $(VENV)/wanted $(VENV)/installed; }

install-envpool: install
	@ls $(VENV)/lib/*/site-packages/envpool > /dev/null 2>&1 || $(BIN)/pip install --quiet envpool

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

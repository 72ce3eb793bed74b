# `make run` installs everything and drives the built-in town. Pass flags with ARGS="--vehicles 60".
VENV := .venv
UV := $(or $(shell command -v uv 2>/dev/null),.tools/bin/uv)

# The tests start hundreds of processes, which should not each compile the source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint install constraints

run: $(VENV)/.installed
	$(VENV)/bin/surreal run $(ARGS)

test: $(VENV)/.dev
	$(VENV)/bin/pytest -q -n 2 --dist worksteal $(ARGS)

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

install: $(VENV)/.dev

constraints: | $(UV)
	$(UV) pip compile pyproject.toml --all-extras --universal --python-version 3.10 --quiet \
		--no-header --no-annotate --output-file constraints.txt

$(VENV)/.installed: pyproject.toml constraints.txt | $(UV)
	test -x $(VENV)/bin/python || $(UV) venv --python '>=3.10,<3.13' $(VENV)
	$(UV) pip install --python $(VENV) --compile-bytecode --constraint constraints.txt --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(UV) pip install --python $(VENV) --constraint constraints.txt --editable '.[dev]'
	touch $@

.tools/bin/uv:
	python3 -m pip install --quiet --target .tools uv || (python3 -m venv .tools && .tools/bin/pip install --quiet uv)

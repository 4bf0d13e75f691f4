PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# A strict editable install links each file, which mypy needs. A new file changes its folder's
# date, and so renews the links.
EDITABLE := --config-settings editable_mode=strict --editable
FOLDERS := $(shell find app client_sim netcode server spatial -type d -not -name __pycache__)
NETEM := delay 50ms 10ms distribution normal loss 15%

.PHONY: run play test test-clients lint clean

run: .venv/linked
	$(BIN)/hordegrid run battlefield --clients 200 --duration 60s --netem '$(NETEM)'

play: .venv/linked
	$(BIN)/python examples/skirmish/play.py

test: .venv/extra-test .venv/linked
	$(BIN)/hordegrid compile
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/extra-lint .venv/linked node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p hordegrid
	$(BIN)/lint-imports
	node_modules/.bin/eslint .

clean:
	rm -rf .venv build dist node_modules *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hordegrid needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/linked: pyproject.toml constraints.txt $(FOLDERS) | $(BIN)/python
	@echo "Installing hordegrid into .venv"
	@$(INSTALL) $(EDITABLE) .
	@touch $@

.venv/extra-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing the $* tools into .venv"
	@$(INSTALL) $(EDITABLE) '.[$*]'
	@touch $@ .venv/linked

node_modules: package.json
	npm install --silent --no-audit --no-fund --no-package-lock
	@touch $@

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# A strict editable install links each file, which mypy needs. A new file changes its folder's
# date, and so renews the links.
EDITABLE := --config-settings editable_mode=strict --editable
FOLDERS := $(shell find app client_sim netcode server spatial -type d -not -name __pycache__)
# Many tests wait for real processes, so three workers keep two cores busy.
PYTEST := $(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
NPM_INSTALL := npm install --silent --no-audit --no-fund --no-package-lock
NETEM := delay 50ms 10ms distribution normal loss 15%

.PHONY: run play test test-clients lint lint-clients clean

run: .venv/linked
	$(BIN)/hordegrid run battlefield --clients 200 --duration 60s --netem '$(NETEM)'

play: .venv/linked
	$(BIN)/python examples/skirmish/play.py

test: .venv/extra-test .venv/linked
	$(BIN)/hordegrid compile
	$(PYTEST)

test-clients: .venv/extra-test .venv/linked
	$(BIN)/hordegrid compile
	$(PYTEST) --clients tests/clients

lint: .venv/extra-lint .venv/linked node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p hordegrid
	$(BIN)/lint-imports
	node_modules/.bin/eslint .

# The C# build runs the analysers, and fails on any warning.
lint-clients: .venv/extra-test .venv/linked
	cd clients/web && $(NPM_INSTALL) && npm run --silent lint
	cd examples/skirmish/web && $(NPM_INSTALL) --ignore-scripts && npm run --silent lint
	$(BIN)/python -m tests.clients.csharp.toolchain

clean:
	rm -rf .venv build dist node_modules *.egg-info
	rm -rf $(foreach folder,clients/web examples/skirmish/web,$(folder)/dist $(folder)/node_modules)
	rm -rf clients/csharp/Dotnet~/obj clients/csharp/Dotnet~/*/bin clients/csharp/Dotnet~/*/obj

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
	$(NPM_INSTALL)
	@touch $@

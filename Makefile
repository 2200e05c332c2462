PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt

.PHONY: install demo test test-slow lint bench pins

install: .venv/installed

demo: install
	$(BIN)/ntl demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ONLY)

pins: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --upgrade --extra dev --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

# Any Python can install uv, which then finds or downloads the one that .python-version names.
$(BIN)/uv:
	$(PYTHON) -m venv .venv/bootstrap
	.venv/bootstrap/bin/pip install --quiet uv
	.venv/bootstrap/bin/uv venv --quiet --seed --allow-existing .venv
	ln -s ../bootstrap/bin/uv $@

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[$*]"
	touch $@ .venv/installed

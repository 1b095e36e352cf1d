PYTHON ?= python3
JOBS ?= 2
# More than there are cores, since many tests only wait.
WORKERS ?= 3

# Elsewhere, a sample whose JDK or Node.js is missing is reported as not run.
ifeq ($(CI),true)
export SAMPLES_OPTIONAL = false
endif

.PHONY: verify quick test test-lowest test-windows lint demo interop bench docs picture

verify: .venv/installed
	.venv/bin/mcp-layers check -n $(JOBS) --coverage
	! grep '"not_measured": "[^"]' reports/result.json
	cd targets/store && ../../.venv/bin/mcp-layers check && grep -q 'calls replayed"' reports/result.json
	cd targets/shop && ../../.venv/bin/mcp-layers check --strict

quick: .venv/installed
	.venv/bin/pytest tests --ignore tests/interop -q -n $(WORKERS) --dist worksteal -m "not long and not slow" --tb=short -p support.no_processes

test: .venv/installed .venv-adapters/installed
	.venv/bin/pytest tests -q -n $(WORKERS) --dist worksteal -m "not long"
	.venv-adapters/bin/pytest tests -q -n $(WORKERS) --dist worksteal -m "stack and not long"

# On the oldest libraries that pyproject.toml allows. It needs uv.
test-lowest:
	uv venv -q --clear -p $(PYTHON) .venv-lowest
	uv pip install -q --compile-bytecode -p .venv-lowest --resolution lowest-direct -e '.[adapters]'
	uv pip install -q -p .venv-lowest --group dev
	.venv-lowest/bin/pytest tests -q -n $(WORKERS) --dist worksteal -m "not long"

# Under Wine, which the script installs. The workflow runs the same tests on Windows and macOS.
test-windows:
	.ci/wine -m pytest tests/systems tests/model tests/config -q --timeout 900

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy --strict
	.venv/bin/mypy --strict targets/python/*.py targets/broken/*.py docs/*.py
	.venv/bin/mypy --strict targets/store/*.py
	.venv/bin/mypy --strict targets/shop/*.py
	.venv/bin/lint-imports

# Every variant is meant to fail, so status 1 is the good outcome. The first replays a real model's recorded replies.
demo: .venv/installed
	.venv/bin/mcp-layers check --config targets/broken/vague-names.toml --html reports/vague-names.html; test $$? -eq 1
	.venv/bin/mcp-layers check --config targets/broken/mcp-layers.toml -n $(JOBS); test $$? -eq 1

interop: .venv/installed .venv-adapters/installed
	.venv/bin/pytest tests -q -n $(WORKERS) --dist worksteal -m long
	INTEROP=1 .venv/bin/pytest tests/interop -v

bench: .venv/installed
	.venv/bin/python benchmarks/ratios.py $(ROWS)

docs: .venv/installed
	.venv/bin/mcp-layers checks --markdown > docs/checks.tmp && mv docs/checks.tmp docs/checks.md
	.venv/bin/python docs/schemas.py docs
	.venv/bin/python docs/musts.py > docs/specification.md
	.venv/bin/python docs/reference.py > docs/reference.tmp && mv docs/reference.tmp docs/reference.md

picture: .venv/installed
	.venv/bin/python docs/picture.py

.venv-adapters/installed: EXTRAS = [adapters]

%/installed: pyproject.toml
	test -d $* || $(PYTHON) -m venv $*
ifneq ($(shell command -v uv),)
	uv pip install -q --compile-bytecode -p $* -e '.$(EXTRAS)' --group dev
else
	$*/bin/python -m pip install -q 'pip>=25.1'
	$*/bin/python -m pip install -q -e '.$(EXTRAS)' --group dev
endif
	$*/bin/python -m compileall -q harness tests/support
	touch $@

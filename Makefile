# Each target sets up what it needs, from Python and make alone.
PYTHON ?= python3
OLDEST_PYTHON ?= $(PYTHON)
NEWEST_PYTHON ?= $(PYTHON)
FRAMEWORKS_PYTHON ?= $(PYTHON)
WORKERS ?= 3
FUZZ_SECONDS ?= 60
BIN := .venv/bin
# uv resolves the large environments in seconds, and can pick the lowest versions.
UV := UV_PYTHON_DOWNLOADS=never .venv-uv/bin/uv --quiet
PROTOC := .venv-protoc/bin/python -m grpc_tools.protoc -Iproto proto/loopwatch_proto/*.proto

# The tests start hundreds of processes, and each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick test-lowest test-newest test-frameworks test-frameworks-lowest test-frameworks-newest test-stack lint docs proto check-proto fuzz soak overload bench clean

demo: .venv/.demo
	@$(BIN)/loopwatch demo --report loopwatch-demo.html

test: .venv/.test
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile

# The rules, the pipeline and the manual API: no framework, no server and no download.
QUICK_TESTS := tests/core tests/regexes tests/instrumentation/test_manual.py \
	$(addprefix tests/processor/,chains dialects files journal metrics report test_otlp_json.py test_periods.py)

test-quick: .venv/.quick
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow" $(QUICK_TESTS)

test-lowest: .venv-lowest/.ready
	.venv-lowest/bin/pytest -m "not install and not slow" --ignore tests/shared/test_traces.py -p no:cacheprovider

# What runs in the app, which meets a new Python before the processor does.
test-newest: .venv-newest/.ready
	.venv-newest/bin/pytest tests/instrumentation -m "not slow" -p no:cacheprovider

test-frameworks: .venv-frameworks/.ready .venv-crewai/.ready
	REQUIRED_FRAMEWORKS=all-but-crewai .venv-frameworks/bin/pytest tests/frameworks -p no:cacheprovider
	.venv-frameworks/bin/pytest tests/instrumentation/evidence tests/instrumentation/test_lost_state.py -p no:cacheprovider  # handlers need Python 3.12
	REQUIRED_FRAMEWORKS=crewai .venv-crewai/bin/pytest tests/frameworks -k "crewai or strands" -p no:cacheprovider

# The two ends of the adapters' `supports` lines. To run the whole contract on the lowest, add CORE=test_.
CORE ?= test_hooks or no_set_up or (test_scenario and -none- and not stream)
FRAMEWORK_GROUPS := libraries frameworks crewai

test-frameworks-lowest: $(FRAMEWORK_GROUPS:%=.venv-lowest-%/.ready)
	for group in $(FRAMEWORK_GROUPS); do FRAMEWORKS_GROUP=$$group .venv-lowest-$$group/bin/pytest -p no:cacheprovider \
		tests/frameworks/test_hooks.py tests/frameworks/test_mcp_servers.py tests/frameworks/contract -k "$(CORE)" || exit 1; done

# For a scheduled run. It installs anew each time, as what is newest changes while no file does.
test-frameworks-newest: | .venv-uv/.ready
	status=0; for group in $(FRAMEWORK_GROUPS); do $(call frameworks_environment,newest,$$group) && \
		FRAMEWORKS_GROUP=$$group .venv-newest-$$group/bin/pytest -p no:cacheprovider tests/frameworks/test_hooks.py \
		tests/frameworks/test_mcp_servers.py tests/frameworks/contract || status=1; done; exit $$status

# The tests of the rules find the newer Prometheus and Alertmanager first on the PATH.
test-stack: .venv/.test
	programs=$$($(BIN)/python -m tests.stack.build) && PATH="$$programs:$$PATH" \
		$(BIN)/pytest --numprocesses 2 --dist loadfile tests/stack tests/deploy/test_rules.py tests/deploy/test_alerting.py

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.test
	$(BIN)/python -m docs.generate
	$(BIN)/python -m grafana
	$(BIN)/loopwatch rules --out deploy/prometheus
	$(BIN)/python -m tests.frameworks.contract.table

proto: .venv-protoc/.ready
	$(PROTOC) --python_out=proto --pyi_out=proto

check-proto: .venv-protoc/.ready
	rm -rf build/proto && mkdir -p build/proto
	$(PROTOC) --python_out=build/proto --pyi_out=build/proto
	for file in $$(cd build/proto && find . -type f); do cmp build/proto/$$file proto/$$file || exit 1; done

fuzz: .venv-fuzz/.ready
	.venv-fuzz/bin/python -m tests.fuzz $(TARGET) --seconds $(FUZZ_SECONDS)

soak overload: .venv/.test
	$(BIN)/python -m benchmarks.$@

bench: .venv/.test .venv-frameworks/.ready .venv-phoenix/.ready
	$(BIN)/python -m benchmarks.store
	$(BIN)/python -m benchmarks.breakers
	$(BIN)/python -m benchmarks.forecast
	$(BIN)/python -m benchmarks.incidents
	.venv-frameworks/bin/python -m benchmarks.agent_overhead
	.venv-frameworks/bin/python -m benchmarks.stream_overhead
	$(BIN)/python -m benchmarks.open_runs
	$(BIN)/python -m benchmarks.serve

clean:
	rm -rf .venv .venv-* build dist

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "loopwatch needs Python 3.10 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.demo .venv/.test .venv/.lint: .venv/.%: pyproject.toml | $(BIN)/pip
	@echo "Installing what 'make $*' needs into .venv. The first time, this takes a minute or two."
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@

.venv/.quick: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable . hypothesis pytest pytest-xdist
	@touch $@

.venv-uv/.ready:
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet --disable-pip-version-check uv
	@touch $@

.venv-lowest/.ready: pyproject.toml | .venv-uv/.ready
	$(UV) venv --clear --python $(OLDEST_PYTHON) $(@D)
	$(UV) pip install --python $(@D) --compile-bytecode --resolution lowest-direct --editable ".[demo,test]"
	@touch $@

.venv-newest/.ready: pyproject.toml | .venv-uv/.ready
	$(UV) venv --clear --python $(NEWEST_PYTHON) $(@D)
	$(UV) pip install --python $(@D) --editable ".[demo,postgres]" aiohttp coverage hypothesis opentelemetry-distro pytest redis tenacity trustme
	@touch $@

.venv-fuzz/.ready: pyproject.toml | .venv-uv/.ready
	$(UV) venv --clear --python $(PYTHON) $(@D)
	$(UV) pip install --python $(@D) --editable . atheris hypothesis
	@touch $@

.venv-phoenix/.ready: requirements/phoenix.txt | .venv-uv/.ready
	$(UV) venv --clear --python $(FRAMEWORKS_PYTHON) $(@D)
	$(UV) pip install --python $(@D) --compile-bytecode --requirement $<
	@touch $@

.venv-frameworks/.ready .venv-crewai/.ready: .venv-%/.ready: requirements/%.txt pyproject.toml | .venv-uv/.ready
	$(UV) venv --clear --python $(FRAMEWORKS_PYTHON) $(@D)
	$(UV) pip install --python $(@D) --editable . --requirement $<
	@touch $@

frameworks_environment = $(UV) venv --clear --python $(FRAMEWORKS_PYTHON) .venv-$1-$2 && \
	PYTHONPATH=instrumentation $(PYTHON) -m tests.frameworks.environments $1 $2 > .venv-$1-$2/requirements.txt && \
	$(UV) pip install --python .venv-$1-$2 --editable . --requirement .venv-$1-$2/requirements.txt

.venv-lowest-%/.ready: $(wildcard instrumentation/loopwatch/frameworks/*/hooks.txt) tests/frameworks/environments.py pyproject.toml | .venv-uv/.ready
	$(call frameworks_environment,lowest,$*)
	@touch $@

# The oldest protoc that we support, since generated code runs only on a runtime as new as it or newer.
.venv-protoc/.ready: | .venv-uv/.ready
	$(UV) venv --clear --python $(PYTHON) $(@D)
	$(UV) pip install --python $(@D) grpcio-tools==1.71.0
	@touch $@

# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
# More than the cores, since most tests wait for processes. Each runner has a Kafka of its own.
RUNNERS ?= 4
# A change to any of these compiles the core again. With TRUEUP_CORE=plain, nothing is compiled.
COMPILED_FROM := $(if $(filter plain,$(TRUEUP_CORE)),,$(shell find src/compiling src/trueup/core src/trueup/messages -name '*.py'))
# The tests start about a thousand processes, and each would otherwise parse all the source anew.
unexport PYTHONDONTWRITEBYTECODE
SIDE_BY_SIDE := --numprocesses $(RUNNERS) --dist loadfile

# Where the core is compiled, some of the tests then run on the plain one too. Status 5 says that ARGS leaves none.
define on_each_core
	$(BIN)/pytest $1 -m "$2" $(ARGS)
	@if $(BIN)/trueup --version | grep -q 'is compiled'; then \
		TRUEUP_CORE=plain $(BIN)/pytest $1 -m "plain_too and $2" $(ARGS) || [ $$? = 5 ]; fi
endef

.PHONY: bench chaos demo test test-fast test-live test-containers lint schemas

demo: .venv/.installed
	$(BIN)/trueup demo

test: .venv/.installed-dev
	$(call on_each_core,$(SIDE_BY_SIDE),not live and not containers)

test-fast: .venv/.installed-dev
	$(call on_each_core,--numprocesses logical --dist loadfile,not kafka and not slow and not live and not containers)

# These need Chromium and npm on PATH, and other people's servers there too or from micromamba.
test-live: .venv/.installed-dev
	$(BIN)/pytest $(SIDE_BY_SIDE) -m live $(ARGS)

# Needs Linux with user namespaces, for a disk that can be filled, and installs libfaketime with apt if it is
# missing. ARGS="--help" lists the options.
chaos: .venv/.installed
	@ls /usr/lib*/faketime /usr/lib/*/faketime 2>/dev/null | grep -q libfaketimeMT || \
		$$([ "$$(id -u)" = 0 ] || echo sudo) sh -c 'apt-get update -qq && apt-get install -y -qq libfaketime'
	$(BIN)/python -m tests.chaos $(ARGS)

# Needs Linux, a JDK and Maven. ARGS="latency --scale 0.1" runs one measure, and smaller.
bench: .venv/.installed build/peers/.installed
	PYTHONPATH=. $(BIN)/python benchmarks/run.py $(ARGS)

build/peers/.installed: benchmarks/peers/requirements.txt benchmarks/peers/pom.xml
	$(PYTHON) -m venv build/peers
	build/peers/bin/pip install --quiet --requirement benchmarks/peers/requirements.txt
	mvn --batch-mode --quiet --file benchmarks/peers/pom.xml dependency:copy-dependencies \
		-DoutputDirectory="$(CURDIR)/build/peers/jars"
	touch $@

# With your Docker, or as root with a private engine: see tests/containers/with-engine.
test-containers: .venv/.installed-dev
	tests/containers/with-engine $(BIN)/pytest -m containers tests/containers $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: .venv/.installed
	$(BIN)/python -m trueup.messages.schemas schemas

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("trueup needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt $(COMPILED_FROM) | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt $(COMPILED_FROM) | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.installed

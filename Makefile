PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE_SOURCES := $(shell find csrc -name '*.cpp' -o -name '*.h')

.PHONY: lint

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
# kernels/ is installed as diagcfm.kernels, so mypy reads a copy in that layout.
	rm -rf build/typecheck && mkdir -p build/typecheck
	cp -R diagcfm build/typecheck/ && cp -R kernels build/typecheck/diagcfm/
	$(BIN)/mypy build/typecheck/diagcfm

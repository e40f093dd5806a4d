# Each target first installs what it lacks: see tools/setup.sh.
BUILD := build/dev
PYTHON := $(CURDIR)/.venv/bin/python

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/python
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

LLVM = $(shell tools/setup.sh llvm-version)
TOOLCHAIN = -DCMAKE_C_COMPILER=clang-$(LLVM) -DCMAKE_CXX_COMPILER=clang++-$(LLVM) \
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_LINKER_TYPE=MOLD -DLLVM_DIR=/usr/lib/llvm-$(LLVM)/lib/cmake/llvm
# The time of a call, first or warm, is LLVM's or the kernel's: -O2 measures the same, and builds slower.
OPTIMISE ?= -O1
# Options for bench/run.py, which lists them under --help.
BENCH ?= --size listed small odd large
# Options for tests/fuzz/fuzzer.py.
FUZZ ?= --seconds 3600
JOBS ?= $(shell nproc)

.PHONY: build cpp-tests test run fuzz bench lint format wheel clean

build: $(BUILD)/build.ninja
	@cmake --build $(BUILD) -j $(JOBS)

cpp-tests: $(BUILD)/build.ninja
	@cmake --build $(BUILD) -j $(JOBS) --target tilery_tests
	$(BUILD)/tilery_tests --gtest_brief=1

test: build/has-test build cpp-tests
	$(PYTHON) -m pytest -q -n auto

run: build
	$(PYTHON) examples/demo.py

fuzz: build
	PYTHONPATH=python:tests $(PYTHON) -m fuzz.fuzzer $(FUZZ)

bench: build/has-bench build
	$(PYTHON) bench/run.py $(BENCH)

CPP_FILES = $(shell find include src python/bindings tests -name '*.cpp' -o -name '*.h')
CUDA_HEADER = $(firstword $(wildcard $(CUDA_HOME)/include/cuda.h /usr/local/cuda/include/cuda.h))

lint: build/has-lint $(BUILD)/build.ninja
	ruff check
	ruff format --check
	mypy
	@clang-format-$(LLVM) --dry-run --Werror $(CPP_FILES)
	@cmake --build $(BUILD) --target build.ninja
	@find src python/bindings tests/cpp -name '*.cpp' | xargs -P $(JOBS) -n 1 clang-tidy-$(LLVM) -p $(BUILD) --quiet
	@$(if $(CUDA_HEADER),clang-tidy-$(LLVM) --quiet tests/runtime/mock_cuda.cpp -- -std=c++20 -isystem $(dir $(CUDA_HEADER)))

format: build/has-lint
	ruff check --fix --quiet --exit-zero
	ruff format
	@clang-format-$(LLVM) -i $(CPP_FILES)

# auditwheel copies in the shared libraries that the module needs.
wheel: build/has-build build/has-wheel
	rm -rf build/raw-wheel dist
	CMAKE_ARGS="$(TOOLCHAIN) -DCMAKE_CXX_FLAGS_RELEASE='$(OPTIMISE) -DNDEBUG'" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  $(PYTHON) -m pip wheel --no-build-isolation --no-deps --wheel-dir build/raw-wheel .
	auditwheel repair --wheel-dir dist build/raw-wheel/*.whl
	$(PYTHON) -c "from scikit_build_core.build import build_sdist; build_sdist('dist')"

clean:
	rm -rf build dist python/tilery/*.so

$(BUILD)/build.ninja: | build/has-build
	cmake -S . -B $(BUILD) -G Ninja $(TOOLCHAIN) -DPython_EXECUTABLE=$(PYTHON) -DTILERY_TESTS=ON \
	  -DCMAKE_BUILD_TYPE=Dev -DCMAKE_CXX_FLAGS_DEV="$(OPTIMISE) -DNDEBUG"

.PRECIOUS: build/has-%
build/has-%: pyproject.toml tools/setup.sh
	tools/setup.sh $*
	@mkdir -p build && touch $@

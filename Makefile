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
# Options for libFuzzer, on the parser of the IR's text.
PARSER_FUZZ ?= -seed=1 -runs=100000
JOBS ?= $(shell nproc)

.PHONY: build cpp-tests test sanitize run fuzz bench lint format wheel clean

build: $(BUILD)/build.ninja
	@cmake --build $(BUILD) -j $(JOBS)

cpp-tests: $(BUILD)/build.ninja
	@cmake --build $(BUILD) -j $(JOBS) --target tilery_tests
	$(BUILD)/tilery_tests --gtest_brief=1

test: build/has-test build cpp-tests
	$(PYTHON) -m pytest -q -n auto

# LLVM's libraries are not instrumented, so its headers must not poison memory for them.
sanitize: build/has-test build/has-sanitize build build/address/build.ninja build/thread/build.ninja
	@cmake --build build/address -j $(JOBS) --target tilery_tests tilery_parser_fuzzer
	@cmake --build build/thread -j $(JOBS) --target tilery_runtime_tests
	ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1 build/address/tilery_tests --gtest_brief=1
	TSAN_OPTIONS=halt_on_error=1:die_after_fork=0:allocator_may_return_null=1 build/thread/tilery_runtime_tests --gtest_brief=1
	PYTHONPATH=python:tests $(PYTHON) -m fuzz.corpus build/corpus
	build/address/tilery_parser_fuzzer -verbosity=0 -max_len=8000 -artifact_prefix=build/ $(PARSER_FUZZ) build/corpus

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
	@find src python/bindings tests/cpp tests/fuzz -name '*.cpp' | xargs -P $(JOBS) -n 1 clang-tidy-$(LLVM) -p $(BUILD) --quiet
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

FLAGS_address = -g1 -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr,function \
  -fno-sanitize-recover=all
FLAGS_thread = -g1 -fsanitize=thread

.PRECIOUS: build/%/build.ninja
build/%/build.ninja: | build/has-build
	cmake -S . -B $(@D) -G Ninja $(TOOLCHAIN) -DPython_EXECUTABLE=$(PYTHON) -DTILERY_TESTS=ON \
	  -DTILERY_PYTHON=$(if $(FLAGS_$*),OFF,ON) -DCMAKE_BUILD_TYPE=Dev \
	  -DCMAKE_CXX_FLAGS_DEV="$(strip $(OPTIMISE) -DNDEBUG $(FLAGS_$*))"

.PRECIOUS: build/has-%
build/has-%: pyproject.toml tools/setup.sh
	tools/setup.sh $*
	@mkdir -p build && touch $@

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
JOBS ?= $(shell nproc)

.PHONY: build cpp-tests test run bench lint wheel clean

build: $(BUILD)/build.ninja
	@cmake --build $(BUILD) -j $(JOBS)

cpp-tests: $(BUILD)/build.ninja
	@cmake --build $(BUILD) -j $(JOBS) --target tilery_tests
	$(BUILD)/tilery_tests --gtest_brief=1

test: build/has-test build cpp-tests
	$(PYTHON) -m pytest -q -n auto

run: build
	$(PYTHON) examples/demo.py

bench: build/has-bench build
	$(PYTHON) bench/run.py

clean:
	rm -rf build dist python/tilery/*.so

$(BUILD)/build.ninja: | build/has-build
	cmake -S . -B $(BUILD) -G Ninja $(TOOLCHAIN) -DPython_EXECUTABLE=$(PYTHON) -DTILERY_TESTS=ON \
	  -DCMAKE_BUILD_TYPE=Dev -DCMAKE_CXX_FLAGS_DEV="-O1 -DNDEBUG"

.PRECIOUS: build/has-%
build/has-%: pyproject.toml tools/setup.sh
	tools/setup.sh $*
	@mkdir -p build && touch $@

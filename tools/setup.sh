#!/bin/bash
# Installs what a target of the Makefile lacks, on Debian or Ubuntu: system packages, .venv and Python packages.
# Usage: tools/setup.sh build|test|sanitize|lint|bench|wheel|llvm-version
set -euo pipefail
cd "$(dirname "$0")/.."

llvm_versions=(22 21 20 19)

fail() {
  echo "tools/setup.sh: $*" >&2
  exit 1
}

installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

apt_get() {
  if ((EUID == 0)); then
    DEBIAN_FRONTEND=noninteractive apt-get "$@"
  elif command -v sudo >/dev/null; then
    sudo DEBIAN_FRONTEND=noninteractive apt-get "$@"
  else
    fail "system packages are missing and there is no sudo. Run this once as root: $PWD/tools/setup.sh system"
  fi
}

refresh_apt() {
  [[ -v refreshed ]] || apt_get update -qq
  refreshed=1
}

need_packages() {
  local missing=()
  for package in "$@"; do installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  refresh_apt
  apt_get install -y -qq --no-install-recommends "${missing[@]}"
}

installed_llvm() {
  for version in "${llvm_versions[@]}"; do
    if installed "llvm-$version-dev"; then echo "$version" && return; fi
  done
  return 1
}

need_llvm() {
  installed_llvm >/dev/null && return
  refresh_apt
  for version in "${llvm_versions[@]}"; do
    if [[ $(LC_ALL=C apt-cache policy "llvm-$version-dev") =~ Candidate:\ [0-9] ]]; then need_packages "llvm-$version-dev" && return; fi
  done
  fail "this distribution offers no LLVM from 19 to 22. Use Debian 12, Ubuntu 24.04 or a later release."
}

need_compilers() {
  command -v dpkg-query >/dev/null || fail "only Debian and Ubuntu are set up automatically. See README.md."
  need_llvm
  need_packages "clang-$(installed_llvm)" g++ ccache mold pkgconf libisl-dev libgmp-dev libfmt-dev libxxhash-dev \
    libsleef-dev libhwy-dev nlohmann-json3-dev libzstd-dev zlib1g-dev opencl-c-headers libgtest-dev libgmock-dev
}

need_opencl() { need_packages ocl-icd-libopencl1 pocl-opencl-icd; }
need_sanitizers() { need_packages "libclang-rt-$(installed_llvm)-dev"; }
need_linters() { need_packages "clang-tidy-$(installed_llvm)" "clang-format-$(installed_llvm)"; }

# The first Python that is new enough and has both headers and venv.
usable_python() {
  for python in python3.12 python3 python3.13 python3.11 /usr/bin/python3; do
    "$python" - 2>/dev/null <<'PYTHON' && return
import ensurepip, os, sys, sysconfig
assert sys.version_info >= (3, 11) and os.path.exists(sysconfig.get_path("include") + "/Python.h")
print(sys.executable)
PYTHON
  done
  return 1
}

need_python() {
  usable_python >/dev/null || need_packages python3-dev python3-venv
  usable_python >/dev/null || fail "Tilery needs Python 3.11 or later, with its headers."
}

# Installs a list of requirements from pyproject.toml, given the keys that lead to it.
need_requirements() {
  if [[ ! -x .venv/bin/pip ]]; then
    need_python
    "$(usable_python)" -m venv .venv
  fi
  .venv/bin/python - "$@" <<'PYTHON' | .venv/bin/python -m pip install -q --disable-pip-version-check -r /dev/stdin
import functools, operator, pathlib, sys, tomllib
project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())
print(*functools.reduce(operator.getitem, sys.argv[1:], project), sep="\n")
PYTHON
}

need_nvrtc() {
  compgen -G "${CUDA_HOME:-/usr/local/cuda}/lib64/libnvrtc.so.*" >/dev/null ||
    need_requirements project optional-dependencies cuda
}

case "${1:-}" in
  llvm-version) installed_llvm ;;
  system) need_compilers && need_opencl && need_sanitizers && need_linters && need_python ;;
  build)
    need_compilers
    need_requirements dependency-groups build
    if [[ -e /dev/nvidiactl ]]; then need_nvrtc; fi
    ;;
  test)
    need_opencl
    need_requirements dependency-groups test
    need_nvrtc
    ;;
  sanitize) need_compilers && need_sanitizers ;;
  lint)
    need_compilers
    need_linters
    need_requirements dependency-groups lint
    ;;
  bench | wheel) need_requirements dependency-groups "$1" ;;
  *) fail "expected one of build, test, sanitize, lint, bench, wheel, system or llvm-version" ;;
esac

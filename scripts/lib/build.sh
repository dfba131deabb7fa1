# Builds a CMake preset. Source it from the root of the repository.
# shellcheck shell=bash

source scripts/lib/packages.sh

# need_to_build [PACKAGE...]: what the library and the command need, and the packages given.
need_to_build() {
    need gcc libc6-dev make cmake pkg-config libhwloc-dev libjansson-dev "$@"
}

# build PRESET [CMAKE_OPTION...]: shows warnings and errors, and nothing else.
build() {
    say "Building in build/$1"
    cmake --preset "$@" >/dev/null
    cmake --build --preset "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" >/dev/null
}

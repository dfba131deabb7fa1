# Builds a CMake preset. Source it from the root of the repository.
# shellcheck shell=bash

source scripts/lib/packages.sh

# shellcheck disable=SC2034 # used by the scripts that source this one
BUILD_PACKAGES=(gcc libc6-dev make cmake pkg-config libhwloc-dev libjansson-dev libpcre2-dev
    libutf8proc-dev libcurl4-openssl-dev)
# shellcheck disable=SC2034
MPI_PACKAGES=(libopenmpi-dev openmpi-bin)

# build PRESET [CMAKE_OPTION...]: shows warnings and errors, and nothing else.
# STC_WERROR=ON in the environment sets the CMake option of that name.
build() {
    say "Building in build/$1"
    cmake --preset "$@" ${STC_WERROR:+"-DSTC_WERROR=$STC_WERROR"} >/dev/null
    cmake --build --preset "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" >/dev/null
}

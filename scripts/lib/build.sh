# Builds a CMake preset. Source it from the root of the repository.
# shellcheck shell=bash

source scripts/lib/cuda.sh
source scripts/lib/packages.sh

# shellcheck disable=SC2034 # used by the scripts that source this one
BUILD_PACKAGES=(gcc libc6-dev make cmake pkg-config libhwloc-dev libjansson-dev libpcre2-dev
    libutf8proc-dev libxxhash-dev libcurl4-openssl-dev)
# shellcheck disable=SC2034
MPI_PACKAGES=(libopenmpi-dev openmpi-bin)

# configure PRESET [CMAKE_OPTION...]
# STC_WERROR and STC_CUDA in the environment set the CMake options of those names, and
# STC_CUDA=REQUIRED installs what is missing of CUDA.
configure() {
    [[ ${STC_CUDA:-} != REQUIRED ]] || need_cuda
    cmake --preset "$@" ${STC_WERROR:+"-DSTC_WERROR=$STC_WERROR"} \
        ${STC_CUDA:+"-DSTC_CUDA=$STC_CUDA"} >/dev/null
}

# build PRESET [CMAKE_OPTION...]: shows warnings and errors, and nothing else.
build() {
    say "Building in build/$1"
    configure "$@"
    cmake --build --preset "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" >/dev/null
}

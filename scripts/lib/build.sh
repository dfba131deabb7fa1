# Builds a CMake preset. Source it from the root of the repository.
# shellcheck shell=bash

source scripts/lib/arrow.sh
source scripts/lib/cuda.sh
source scripts/lib/packages.sh

# shellcheck disable=SC2034 # used by the scripts that source this one
BUILD_PACKAGES=(gcc libc6-dev ninja-build cmake pkg-config libhwloc-dev libjansson-dev libpcre2-dev
    libutf8proc-dev libcsv-dev libxxhash-dev libcurl4-openssl-dev zlib1g-dev libzstd-dev libyaml-dev)
# shellcheck disable=SC2034
MPI_PACKAGES=(libopenmpi-dev openmpi-bin)

# configure PRESET [CMAKE_OPTION...]
# STC_WERROR, STC_CUDA and STC_ARROW in the environment set the CMake options of those names.
# STC_CUDA=REQUIRED installs what is missing of CUDA, and Arrow is fetched unless it is OFF.
configure() {
    local pyarrow=${STC_PYARROW:-}
    [[ $pyarrow || ${STC_ARROW:-} == OFF || " $* " == *" -DSTC_ARROW=OFF "* ]] || pyarrow=$(find_arrow)
    [[ ${STC_CUDA:-} != REQUIRED ]] || need_cuda
    CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake -DSTC_PYARROW="$pyarrow" --preset "$@" \
        ${STC_WERROR:+"-DSTC_WERROR=$STC_WERROR"} ${STC_CUDA:+"-DSTC_CUDA=$STC_CUDA"} \
        ${STC_ARROW:+"-DSTC_ARROW=$STC_ARROW"} >/dev/null
}

# compile PRESET [CMAKE_BUILD_OPTION...]: shows warnings and errors, and nothing else.
compile() {
    cmake --build --preset "$@" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" |
        sed -E '/^(\[[ 0-9/%]+\] |ninja: no work)/d' >&2
}

# build PRESET [CMAKE_OPTION...]
build() {
    say "Building in build/$1"
    configure "$@"
    compile "$1"
}

# Builds and fills the folder that runs the GPU checks by itself. Source it from the root of the repository.
# shellcheck shell=bash

source scripts/lib/build.sh

# Lists the files of a packed folder, which are all that packing it again may remove.
PACKED_LIST=.packed-files

# The C and C++ runtimes must be those that the target's driver and NVIDIA's libraries expect.
TARGETS_OWN='^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|anl|stdc\+\+|gcc_s))\.so'

# build_programs BUILD [CMAKE_OPTION...]
build_programs() {
    need "${BUILD_PACKAGES[@]}" libcriterion-dev binutils python3
    say "Building in $1"
    STC_CUDA=REQUIRED configure release -B "$@"
    cmake --build "$1" --target gpu_check --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" |
        sed -E '/^(\[[ 0-9/%]+\] |ninja: no work)/d' >&2
}

# copy_programs DIR BUILD
copy_programs() {
    mkdir "$1"/{bin,standins,lib}
    cp "$2"/bin/{stagecoach,check_backend,check_kernels,check_ranks} "$1/bin"
    cp "$2/bin/test_cuda_linked" "$1/bin/check_libraries"
    cp "$2"/lib/libstagecoach-cudnn-*.so "$1/lib"
    cp "$2/tests/device/cuda/stagecoach" "$1/standins"
    cp "$2/bin/check_backend_on_standins" "$1/standins/check_backend"
    cp "$2/bin/check_kernels_on_shim" "$1/standins/check_kernels"
    cp "$2/bin/standin_ranks" "$1/standins/check_ranks"
    strip --strip-debug "$1"/bin/* # a profiler or a debugger there needs their symbols
    strip --strip-unneeded "$1"/{lib,standins}/*
}

# copy_scripts DIR
copy_scripts() {
    mkdir "$1/checks"
    cp tests/gpu_check/run-checks "$1/gpu-check"
    cp tests/gpu_check/README.md "$1"
    cp tests/gpu_check/{options.sh,*.py} tests/collectives/ranks/{check-nccl,share-gpu} \
        bench/{gpu*,torch_gpu*,torch_peer,ours,race,report,workloads}.py \
        scripts/lib/stagecoach_command.py "$1/checks"
}

# describe_build DIR BUILD
describe_build() {
    local glibc
    glibc=$(objdump --dynamic-syms "$1"/{bin,standins,lib}/* | grep -oE 'GLIBC_[0-9.]+' |
        sort --version-sort | tail -n 1)
    echo "commit: $(git describe --always --dirty 2>/dev/null || echo unknown)"
    sed -n 's/^CMAKE_CUDA_ARCHITECTURES:[A-Z]*=/GPU architectures: /p' "$2/CMakeCache.txt"
    sed -n 's/^set(CMAKE_CUDA_COMPILER_VERSION "\(.*\)")/CUDA: \1/p' "$2"/CMakeFiles/*/CMakeCUDACompiler.cmake
    echo "needs: $(uname --machine), glibc ${glibc#GLIBC_}"
}

# fill_folder DIR BUILD: DIR is empty, and will run on this machine.
fill_folder() {
    copy_programs "$1" "$2"
    copy_scripts "$1"
    describe_build "$1" "$2" >"$1/build.txt"
}

# add_data DIR TEXT TOKENIZER
add_data() {
    install -D --mode=644 "$2" "$1/data/text.txt"
    install -D --mode=644 "$3" "$1/data/tokenizer.json"
    echo "text: ${2##*/}, of $(wc -c <"$2") bytes" >>"$1/build.txt"
}

# libraries_of DIR: a line for each library that its programs load, with the soname and the path.
libraries_of() {
    ldd "$1"/{bin,standins}/* "$1"/lib/libstagecoach-* |
        sed -nE 's/^\s*(\S+) => (.*) \(0x[0-9a-f]+\)$/\1 \2/p' | sort --unique
}

# add_libraries DIR: each is a plain file under its soname, since links may not survive a copy.
# Unlike a RUNPATH, an RPATH also serves the libraries that the programs' libraries need.
add_libraries() {
    local soname path
    libraries_of "$1" | while read -r soname path; do
        [[ $soname =~ $TARGETS_OWN ]] || cp --dereference "$path" "$1/lib/$soname"
    done
    # shellcheck disable=SC2016 # $ORIGIN is for the loader
    patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$1"/{bin,standins}/*
}

mib_of() {
    du --summarize --apparent-size --block-size=1M "$1" | cut -f 1
}

# check_destination DIR
check_destination() {
    [[ ! -e $1 || -f $1/$PACKED_LIST ]] || [[ -d $1 && ! $(ls -A "$1") ]] ||
        fail "$1 holds something other than a packed check; name a new or an empty folder"
}

# pack_folder DIR BUILD TEXT TOKENIZER: DIR changes only once all of its files are ready.
pack_folder() (
    check_destination "$1"
    need binutils patchelf
    staged=$(mktemp -d)
    trap 'rm -rf "$staged"' EXIT
    fill_folder "$staged" "$2"
    add_data "$staged" "$3" "$4"
    add_libraries "$staged"
    # The stand-ins are half of the programs, and only a dry run unpacks them.
    tar --create --gzip --file "$staged/standins.tar.gz" --directory "$staged" standins
    files=$(find "$staged" -type f -printf '%P\n')
    rm -r "$staged/standins"

    mkdir -p "$1"
    cd "$1" || exit
    [[ ! -f $PACKED_LIST ]] || xargs --delimiter='\n' rm -f -- <"$PACKED_LIST"
    echo "$files" >"$PACKED_LIST"
    cp --recursive "$staged"/* .
)

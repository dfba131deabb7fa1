# Installs what a build for GPUs needs, from NVIDIA's packages on PyPI. None of it needs a GPU.
# shellcheck shell=bash

source scripts/lib/packages.sh

CUDA_TOOLKIT=("nvidia-"{cuda-nvcc,cuda-crt,cuda-nvrtc,nvvm}"==13.0.88"
    "nvidia-"{cuda-cccl,nvtx}"==13.0.85" nvidia-cuda-runtime==13.0.96 nvidia-cublas==13.1.0.3)

# unpack NAME==VERSION...: prints the folder that holds these packages, which every clone shares.
unpack() {
    local folder=${XDG_CACHE_HOME:-$HOME/.cache}/stagecoach/cuda/${1/==/-}
    if [[ ! -d $folder ]]; then
        need python3-pip
        say "Installing into $folder: $*"
        rm -rf "$folder.part"
        PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check \
            --no-compile --no-deps --target "$folder.part" "$@" >&2 ||
            fail "pip could not install: $*"
        mv "$folder.part" "$folder"
    fi
    echo "$folder"
}

install_toolkit() {
    local root
    root=$(unpack "${CUDA_TOOLKIT[@]}")/nvidia/cu13 || exit
    # nvcc and CMake look for these names, and a wheel can hold no link.
    ln -sfT lib "$root/lib64"
    ln -sf libcudart.so.13 "$root/lib/libcudart.so"
    PATH=$root/bin:$PATH
    export CUDAToolkit_ROOT=$root
}

# need_header HEADER PACKAGE SUBFOLDER
need_header() {
    local folder
    if ! nvcc -E -x c - <<<"#if !__has_include(<$1>)"$'\n#error\n#endif' >/dev/null 2>&1; then
        folder=$(unpack "$2") || exit
        export STC_NVIDIA_PATH=${STC_NVIDIA_PATH:+$STC_NVIDIA_PATH:}$folder/$3
    fi
}

# Keeps the machine's own nvcc if it is 12 or 13, and adds what that lacks.
need_cuda() {
    local major
    need g++
    [[ $(nvcc --version 2>&1) =~ release\ 1[23]\. ]] || install_toolkit
    major=$(nvcc --version | sed -n 's/.*release \([0-9]*\).*/\1/p')
    need_header nccl.h "nvidia-nccl-cu$major==2.28.9" nvidia/nccl
    need_header cudnn.h "nvidia-cudnn-cu$major==9.19.0.56" nvidia/cudnn
    need_header cudnn_frontend.h nvidia-cudnn-frontend==1.35.1 .
}

# Finds CUDA, and makes the targets that the library takes its GPU back end from:
#
#   stagecoach_cuda          C that includes NVIDIA's headers      if STC_CUDA_FOUND
#   stagecoach_cuda_kernels  the .cu files, compiled by nvcc       if STC_CUDA_LINKED
#   stagecoach_no_cuda       what stands in for both               otherwise
#
# nvcc cannot sanitize, so a sanitized library has no CUDA. Its tests still run stagecoach_cuda,
# against the stand-ins in tests/device/cuda.

# Where to look for what the toolkit lacks: folders that have include/ and lib/, as PyPI's do.
string(REPLACE ":" ";" nvidia_folders "$ENV{STC_NVIDIA_PATH}")

# Looks for a library's header, which is all that the build needs, and for the folder of its
# run-time file. Sets STC_<NAME>_INCLUDE, STC_<NAME>_FOLDER and STC_<NAME>_FOUND.
function(stc_find_nvidia_library name header file)
    find_path(STC_${name}_INCLUDE ${header}
        HINTS ${CUDAToolkit_INCLUDE_DIRS} PATHS ${nvidia_folders} PATH_SUFFIXES include)
    find_library(STC_${name}_LIBRARY ${file}
        HINTS ${STC_${name}_INCLUDE}/../lib ${CUDAToolkit_LIBRARY_DIR})
    set(folder "")
    if(STC_${name}_LIBRARY)
        cmake_path(GET STC_${name}_LIBRARY PARENT_PATH folder)
    endif()
    set(STC_${name}_FOLDER "${folder}" PARENT_SCOPE)
    if(STC_${name}_INCLUDE)
        set(STC_${name}_FOUND ON PARENT_SCOPE)
    endif()
endfunction()

# src/collectives/nccl/attach.c asks the same of the library, and says why.
function(stc_leave_out_old_nccl)
    set(oldest 2.26.2)
    file(STRINGS ${STC_NCCL_INCLUDE}/nccl.h lines REGEX "^#define NCCL_(MAJOR|MINOR|PATCH) ")
    string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
    list(JOIN numbers "." version)
    if(version VERSION_LESS oldest)
        message(WARNING "Building without NCCL: ${STC_NCCL_INCLUDE}/nccl.h is version ${version}. "
            "Install ${oldest} or newer, and name its header's folder in STC_NCCL_INCLUDE.")
        set(STC_NCCL_FOUND OFF PARENT_SCOPE)
        unset(STC_NCCL_LIBRARY CACHE) # so that it is next looked for beside the new header
    endif()
endfunction()

# Code for sm_80, which the driver can compile for any later GPU, and for this machine's own GPUs.
function(stc_default_architectures out)
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
        OUTPUT_VARIABLE present ERROR_QUIET TIMEOUT 20)
    execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${present}")
    string(REPLACE "." "" present "${present}")
    set(architectures 80)
    foreach(number IN LISTS present)
        if(number GREATER 80 AND known MATCHES "sm_${number}\n")
            list(APPEND architectures ${number}-real)
        endif()
    endforeach()
    list(REMOVE_DUPLICATES architectures)
    set(${out} ${architectures} PARENT_SCOPE)
endfunction()

if(STC_CUDA)
    find_package(CUDAToolkit QUIET)
    if(CUDAToolkit_NVCC_EXECUTABLE)
        include(CheckLanguage)
        if(NOT DEFINED ENV{CUDACXX})
            set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
        endif()
        check_language(CUDA)
    endif()
    if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
        set(lack "nvcc was not found")
    elseif(NOT CUDAToolkit_VERSION_MAJOR MATCHES "^1[23]$")
        set(lack "nvcc is ${CUDAToolkit_VERSION}, not 12 or 13")
    elseif(NOT CMAKE_CUDA_COMPILER)
        set(lack "nvcc cannot compile; install a g++ that it supports, and name it in CUDAHOSTCXX")
        unset(CMAKE_CUDA_COMPILER CACHE)
    else()
        stc_find_nvidia_library(CUBLAS cublasLt.h libcublasLt.so.${CUDAToolkit_VERSION_MAJOR})
        stc_find_nvidia_library(NCCL nccl.h libnccl.so.2)
        if(STC_NCCL_FOUND)
            stc_leave_out_old_nccl()
        endif()
        stc_find_nvidia_library(CUDNN cudnn.h libcudnn.so.9)
        find_path(STC_CUDNN_FRONTEND_INCLUDE cudnn_frontend.h
            HINTS ${CUDAToolkit_INCLUDE_DIRS} PATHS ${nvidia_folders} PATH_SUFFIXES include)
        set(lack "cublasLt.h was not found")
        set(STC_CUDA_FOUND ${STC_CUBLAS_FOUND})
    endif()
    if(NOT STC_CUDA_FOUND AND STC_CUDA STREQUAL "REQUIRED")
        message(FATAL_ERROR "STC_CUDA is REQUIRED, but ${lack}")
    elseif(NOT STC_CUDA_FOUND)
        message(STATUS "Building without CUDA: ${lack}")
    endif()
endif()

stc_add_objects(stagecoach_no_cuda EXCLUDE_FROM_ALL)

if(STC_CUDA_FOUND)
    add_library(stagecoach_cuda_headers INTERFACE)
    target_include_directories(stagecoach_cuda_headers SYSTEM INTERFACE
        ${CUDAToolkit_INCLUDE_DIRS} ${STC_CUBLAS_INCLUDE}
        $<$<BOOL:${STC_NCCL_FOUND}>:${STC_NCCL_INCLUDE}>)

    stc_add_objects(stagecoach_cuda)
    target_link_libraries(stagecoach_cuda PRIVATE stagecoach_cuda_headers)
    target_compile_definitions(stagecoach_cuda PRIVATE
        STC_CUBLAS_FOLDER="${STC_CUBLAS_FOLDER}" STC_NCCL_FOLDER="${STC_NCCL_FOLDER}")
endif()

if(STC_CUDA_FOUND AND NOT STC_SANITIZE)
    set(STC_CUDA_LINKED ON)
    if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
        stc_default_architectures(CMAKE_CUDA_ARCHITECTURES)
        if(PROJECT_IS_TOP_LEVEL)
            set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES} CACHE STRING "The GPUs to compile for")
        endif()
    endif()
    set(CMAKE_CUDA_RUNTIME_LIBRARY None) # the library names it itself, for programs in plain C
    enable_language(CUDA CXX)

    add_library(stagecoach_cuda_kernels OBJECT)
    set_target_properties(stagecoach_cuda_kernels PROPERTIES
        POSITION_INDEPENDENT_CODE ON
        CUDA_STANDARD 17
        CUDA_VISIBILITY_PRESET hidden)
    target_include_directories(stagecoach_cuda_kernels PRIVATE include src)

    # As on the host, only the source may fuse a multiply and an add. Every program holds the kernels,
    # so they are compressed.
    target_compile_options(stagecoach_cuda_kernels PRIVATE
        -fmad=false -Xfatbin=-compress-all -Xcompiler=-fno-exceptions,-fno-threadsafe-statics
        $<$<BOOL:${STC_WERROR}>:--Werror=all-warnings>)

    get_target_property(runtime CUDA::cudart_static IMPORTED_LOCATION)
    set(STC_CUDA_LIBRARIES ${runtime} -lrt)
    set(STC_GPU_OBJECTS $<TARGET_OBJECTS:stagecoach_cuda> $<TARGET_OBJECTS:stagecoach_cuda_kernels>)
else()
    set(STC_GPU_OBJECTS $<TARGET_OBJECTS:stagecoach_no_cuda>)
endif()

target_sources(stagecoach_no_cuda PRIVATE absent.c)
if(NOT STC_CUDA_FOUND)
    return()
endif()

# Until the kernels are in the tree.
if(NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/bind/CMakeLists.txt)
    set(none ${CMAKE_CURRENT_BINARY_DIR}/no_kernels)
    file(CONFIGURE OUTPUT ${none}.c CONTENT [[
#include "device/cuda/binding.h"
#include "device/cuda/kernels/pad.h"
const stc_cuda_binding *const stc_cuda_kernel_bindings[] = {0};
void stc_cuda_pad(const stc_cuda_queue *q, stc_cuda_rows a, stc_cuda_rows b) { (void)q, (void)a, (void)b; __builtin_trap(); }
]])
    file(CONFIGURE OUTPUT ${none}.cu CONTENT "__global__ void stc_nothing() {}\n")
    set(STC_CUDA_BINDING_SOURCES ${none}.c)
    set(STC_CUDA_KERNEL_SOURCES ${none}.cu)
else()
    add_subdirectory(bind)
    add_subdirectory(kernels)
endif()

target_sources(stagecoach_cuda PRIVATE
    backend.c blas.c context.c gpus.c memory.c product.c replay.c streams.c
    ${STC_CUDA_BINDING_SOURCES})
if(STC_CUDA_LINKED)
    target_sources(stagecoach_cuda_kernels PRIVATE ${STC_CUDA_KERNEL_SOURCES})
endif()
add_subdirectory(cudnn)

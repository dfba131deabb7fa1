# For described GPUs, in every build.
target_sources(stagecoach_objects PRIVATE cudnn/chunk.c head_chunks.c sliced_blocks.c)
target_sources(stagecoach_no_cuda PRIVATE absent.c)
if(NOT STC_CUDA_FOUND)
    return()
endif()

add_subdirectory(bind)
add_subdirectory(kernels)

target_sources(stagecoach_cuda PRIVATE
    backend.c batched_matmul.c blas.c context.c gpus.c head.c memory.c matmul.c replay.c
    sliced_head.c sliced_matmul.c streams.c ${STC_CUDA_BINDING_SOURCES})
if(STC_CUDA_LINKED)
    target_sources(stagecoach_cuda_kernels PRIVATE ${STC_CUDA_KERNEL_SOURCES})
endif()
add_subdirectory(cudnn)

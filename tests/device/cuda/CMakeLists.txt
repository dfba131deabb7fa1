# The bindings once more, under other names, with limits at which small tensors are cut into chunks.
add_library(small_chunks OBJECT
    ${PROJECT_SOURCE_DIR}/src/device/cuda/matmul.c
    ${PROJECT_SOURCE_DIR}/src/device/cuda/cudnn/attention.c
    ${PROJECT_SOURCE_DIR}/src/device/cuda/cudnn/chunk.c)
target_link_libraries(small_chunks PRIVATE standins)
target_compile_definitions(small_chunks PRIVATE
    MOST_CHUNK_BYTES=40000 stc_cuda_matmul_bindings=matmuls_in_chunks
    USUAL_WORKSPACE_BYTES=2200000 stc_cuda_cudnn_bindings=attention_in_chunks
    stc_cudnn_chunk_of=small_chunk_of stc_cudnn_workspace_bytes=small_workspace_bytes
    stc_cudnn_known_obstacle=small_known_obstacle)

stc_add_gpu_tests(cuda
    backend_test.c cudnn_test.c failure_test.c launcher.c matmul_test.c standin_test.c)
target_link_libraries(test_cuda PRIVATE small_chunks test_support)

if(STC_NCCL_FOUND)
    stc_add_gpu_tests(cuda_command command_test.c mesh_command_test.c
        ${PROJECT_SOURCE_DIR}/tests/cli/mesh/families.c
        ${PROJECT_SOURCE_DIR}/tests/cli/command.c ${PROJECT_SOURCE_DIR}/tests/io/scratch.c)
    target_compile_definitions(test_cuda_command PRIVATE
        STC_COMMAND="$<TARGET_FILE:standin_command>"
        STC_MPI_SCRIPTS="${PROJECT_SOURCE_DIR}/tests/collectives/mpi")
    add_dependencies(test_cuda_command standin_command)
endif()

if(STC_CUDA_LINKED)
    stc_add_tests(cuda_linked linked_test.c)
    target_link_libraries(test_cuda_linked PRIVATE test_support)
    target_compile_definitions(test_cuda_linked PRIVATE
        HAS_CUDNN=$<TARGET_EXISTS:stagecoach_cudnn>
        NVRTC_NAME="libnvrtc.so.${CUDAToolkit_VERSION_MAJOR}")
endif()

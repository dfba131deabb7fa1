add_library(kernel_trials OBJECT
    attention.c guarded.c heads.c images.c layers.c losses.c moves.c optimizers.c pointwise.c tensors.c
    formulas.c indexing.c partitioned.c reductions.c trial.c
    ${PROJECT_SOURCE_DIR}/tests/device/division.c ${PROJECT_SOURCE_DIR}/tests/ops/head_parts.c)
target_include_directories(kernel_trials PUBLIC
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)

# For a real GPU.
if(STC_CUDA_LINKED)
    add_executable(check_kernels main.c)
    target_link_libraries(check_kernels PRIVATE kernel_trials stagecoach_static)
endif()

file(GLOB_RECURSE sources ${PROJECT_SOURCE_DIR}/src/*.c)
set(list_ops ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}/src
    -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/every_op.h -P ${CMAKE_CURRENT_SOURCE_DIR}/list_ops.cmake)
add_custom_command(OUTPUT every_op.h DEPENDS list_ops.cmake ${sources} COMMAND ${list_ops})
execute_process(COMMAND ${list_ops}) # clang-tidy reads a tree that was never built
stc_add_gpu_tests(cuda_kernels coverage_test.c kernels_test.c every_op.h)
target_include_directories(test_cuda_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(test_cuda_kernels PRIVATE kernel_trials test_support)

# The same program under the shim, which is how to try the large sizes without a GPU.
add_executable(check_kernels_on_shim main.c)
target_link_libraries(check_kernels_on_shim PRIVATE kernel_trials stagecoach_standin)
add_test(NAME check_kernels COMMAND check_kernels_on_shim rope)

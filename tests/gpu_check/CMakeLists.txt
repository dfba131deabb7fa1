# The programs of scripts/gpu-check, each for a real GPU and on the stand-ins.
if(NOT TARGET stagecoach_cudnn OR NOT STC_NCCL_FOUND)
    add_custom_target(gpu_check VERBATIM
        COMMAND ${CMAKE_COMMAND} -E echo
            "The check needs CUDA, NCCL and cuDNN; see docs/reference/install.md"
        COMMAND ${CMAKE_COMMAND} -E false)
    return()
endif()

add_library(backend_checks OBJECT ../device/cuda/backend_test.c ../device/cuda/launcher.c)
target_include_directories(backend_checks PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(backend_checks PUBLIC test_support stagecoach_cuda_headers)

add_executable(check_backend)
target_link_libraries(check_backend PRIVATE backend_checks criterion_start)
add_executable(check_backend_on_standins)
target_link_libraries(check_backend_on_standins PRIVATE backend_checks criterion_start stagecoach_standin)

add_custom_target(gpu_check DEPENDS stagecoach_cudnn
    stagecoach check_backend check_kernels check_ranks test_cuda_linked
    standin_command check_backend_on_standins check_kernels_on_shim standin_ranks)

find_package(Python3 3.11 QUIET)
if(Python3_FOUND)
    add_test(NAME gpu_check COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/try-checks ${PROJECT_BINARY_DIR})
endif()

if(NOT STC_CUDA_FOUND OR NOT STC_NCCL_FOUND)
    return()
endif()

target_sources(standins PRIVATE standin_communicators.c standin_groups.c standin_operations.c)

add_executable(standin_ranks)
target_link_libraries(standin_ranks PRIVATE rank_cases stagecoach_standin)

stc_add_gpu_tests(nccl
    failure_test.c launch_test.c mesh_test.c processes_test.c standin_test.c trainer_test.c
    transport_test.c world.c ../local/job.c
    ${PROJECT_SOURCE_DIR}/tests/io/scratch.c ${PROJECT_SOURCE_DIR}/tests/models/small.c
    ${PROJECT_SOURCE_DIR}/tests/train/gpu/run.c)
target_link_libraries(test_nccl PRIVATE conformance test_support)
target_compile_definitions(test_nccl PRIVATE
    STC_RANK="$<TARGET_FILE:standin_ranks>" STC_SCRIPTS="${PROJECT_SOURCE_DIR}/tests/collectives")
add_dependencies(test_nccl standin_ranks)

stc_add_gpu_tests(nccl_command
    command_test.c ${PROJECT_SOURCE_DIR}/tests/cli/mesh/families.c
    ${PROJECT_SOURCE_DIR}/tests/cli/command.c ${PROJECT_SOURCE_DIR}/tests/io/scratch.c)
target_compile_definitions(test_nccl_command PRIVATE
    STC_COMMAND="$<TARGET_FILE:standin_command>" STC_RANK="$<TARGET_FILE:standin_ranks>"
    STC_MPI_SCRIPTS="${PROJECT_SOURCE_DIR}/tests/collectives/mpi"
    STC_FIRST_FORMAT="${PROJECT_SOURCE_DIR}/tests/cli/first_format"
    STC_RANK_SCRIPTS="${PROJECT_SOURCE_DIR}/tests/collectives/ranks")
add_dependencies(test_nccl_command standin_command standin_ranks)

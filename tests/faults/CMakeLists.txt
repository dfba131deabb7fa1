add_library(fault_injection OBJECT inject.c)
target_include_directories(fault_injection PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fault_injection PUBLIC stagecoach_static PkgConfig::JANSSON)
foreach(function
        malloc calloc realloc strdup posix_memalign open_memstream free mmap munmap
        json_loadb pthread_create pthread_join
        open fopen opendir mkdir pread write fflush fsync fdatasync rename
        stc_group_start stc_group_wait)
    target_link_options(fault_injection INTERFACE LINKER:--wrap=${function})
endforeach()

add_executable(faulty_stagecoach faulty_command.c)
target_link_libraries(faulty_stagecoach PRIVATE fault_injection stagecoach_command)
target_link_options(faulty_stagecoach PRIVATE LINKER:--wrap=main)

stc_add_tests(faults adapter_test.c command_test.c dataset_test.c life.c life_test.c
    random_test.c run_test.c sweep.c ../cli/command.c ../cli/runs.c ../io/scratch.c
    ../run/toy_run.c)
target_compile_definitions(test_faults PRIVATE STC_COMMAND="$<TARGET_FILE:faulty_stagecoach>"
    STC_MPI_SCRIPTS="${PROJECT_SOURCE_DIR}/tests/collectives/mpi")
target_link_libraries(test_faults PRIVATE fault_injection test_support test_toy)
add_dependencies(test_faults faulty_stagecoach)

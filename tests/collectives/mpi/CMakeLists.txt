stc_add_tests(mpi launcher_test.c transport_test.c)
target_link_libraries(test_mpi PRIVATE conformance test_support)
target_compile_definitions(test_mpi PRIVATE
    STC_MPIRUN="${CMAKE_CURRENT_SOURCE_DIR}/mpirun" STC_RANK="$<TARGET_FILE:check_ranks>")
add_dependencies(test_mpi check_ranks)

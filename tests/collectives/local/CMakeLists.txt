stc_add_tests(local job.c launch_test.c transport_test.c ${PROJECT_SOURCE_DIR}/tests/io/scratch.c)
target_link_libraries(test_local PRIVATE conformance test_support)
target_compile_definitions(test_local PRIVATE STC_RANK="$<TARGET_FILE:check_ranks>")
add_dependencies(test_local check_ranks)

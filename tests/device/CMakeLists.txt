stc_add_tests(device accumulate_test.c compiled_test.c division.c partitioned_test.c runner_test.c)
target_link_libraries(test_device PRIVATE test_support)

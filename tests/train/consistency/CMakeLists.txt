stc_add_tests(consistency calls_test.c values_test.c)
target_link_libraries(test_consistency PRIVATE test_support)

stc_add_tests(program verify_test.c)
target_link_libraries(test_program PRIVATE test_support)

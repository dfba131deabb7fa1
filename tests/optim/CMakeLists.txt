stc_add_tests(optim optimizer_test.c)
target_link_libraries(test_optim PRIVATE test_support)

stc_add_tests(checkpoint recompute_test.c region_test.c selective_test.c)
target_link_libraries(test_checkpoint PRIVATE test_support)

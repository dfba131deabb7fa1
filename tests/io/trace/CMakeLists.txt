stc_add_tests(trace damage_test.c layouts_test.c read_test.c recorded.c ../scratch.c)
target_link_libraries(test_trace PRIVATE test_support)

stc_add_tests(base format_test.c heap_test.c random_test.c status_test.c
    machine/quota_test.c machine/topology_test.c threads/pool_test.c ../io/scratch.c)
target_link_libraries(test_base PRIVATE test_support)

stc_add_tests(base heap_test.c pool_test.c quota_test.c random_test.c status_test.c topology_test.c
    ../io/scratch.c)
target_link_libraries(test_base PRIVATE test_support)

stc_add_tests(fsdp collectives_test.c memory_test.c nodes_test.c plain_test.c precision_test.c
    state_test.c storage_test.c world_test.c ../io/scratch.c ../io/trace/recorded.c)
target_link_libraries(test_fsdp PRIVATE test_support)

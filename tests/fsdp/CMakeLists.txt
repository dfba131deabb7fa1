stc_add_tests(fsdp accord_test.c disagreement_test.c memory_test.c
    plain_test.c precision_test.c state_test.c traffic_test.c world.c world_test.c)
target_link_libraries(test_fsdp PRIVATE test_support)

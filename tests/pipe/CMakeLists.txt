stc_add_tests(pipe
    balance_test.c buffer_test.c callbacks_test.c generators_test.c lower_test.c plain_test.c planned.c
    schedule_test.c simulate_test.c verify_test.c)
target_link_libraries(test_pipe PRIVATE test_support)

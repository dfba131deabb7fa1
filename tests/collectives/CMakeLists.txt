stc_add_tests(collectives
    health/timeout_report_test.c consensus_test.c host_collectives_test.c ops_test.c threads_test.c)
target_link_libraries(test_collectives PRIVATE conformance trainer_cases test_support)

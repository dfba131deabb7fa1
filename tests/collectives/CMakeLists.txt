stc_add_tests(collectives consensus_test.c ops_test.c threads_test.c)
target_link_libraries(test_collectives PRIVATE conformance test_support)

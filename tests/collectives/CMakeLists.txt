add_library(conformance STATIC conform_collectives.c conform_exchanges.c conform_faults.c)
target_include_directories(conformance PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(conformance PUBLIC stagecoach_static)

stc_add_tests(collectives consensus_test.c ops_test.c threads_test.c)
target_link_libraries(test_collectives PRIVATE conformance test_support)

stc_add_tests(graph arena_test.c graph_test.c order_test.c)
target_link_libraries(test_graph PRIVATE test_support)

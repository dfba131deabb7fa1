stc_add_tests(planner choice_test.c cut_search_test.c cut_test.c layout_check_test.c
    links_test.c partitioning_test.c planned.c planner_test.c profile_test.c recomputation_test.c)
target_link_libraries(test_planner PRIVATE test_support)

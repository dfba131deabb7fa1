stc_add_tests(plan choice_test.c cut_search_test.c cut_test.c planned.c profile_test.c)
target_link_libraries(test_plan PRIVATE test_support)

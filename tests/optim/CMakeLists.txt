stc_add_tests(optim loss_scaler_test.c optimizer_test.c rule_test.c rules.c)
target_link_libraries(test_optim PRIVATE test_support)

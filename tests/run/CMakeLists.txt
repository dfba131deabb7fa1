stc_add_tests(run best_step_test.c progress_test.c tensorboard_test.c
    evaluation_test.c failure_test.c loop_test.c meetings_test.c metrics_test.c report_test.c
    ranks_test.c resume_checks_test.c time_limit_test.c toy_run.c ../io/scratch.c ../support/spy.c)
target_link_libraries(test_run PRIVATE test_toy)

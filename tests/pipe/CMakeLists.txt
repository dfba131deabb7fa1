stc_add_tests(pipe
    balance_test.c length_buckets_test.c long_rows_test.c lower_test.c plain_test.c row_assignment_test.c
    schedule/fixed_schedule_test.c schedule/generators_test.c schedule/schedule_test.c
    schedule/simulate_test.c ../io/scratch.c ../io/trace/recorded.c)
target_link_libraries(test_pipe PRIVATE test_support)

set(STC_PYTORCH_SCHEDULES ${PROJECT_SOURCE_DIR}/../shared/schedules CACHE PATH
    "A folder with PyTorch's example schedules; a test skips without them")
target_compile_definitions(test_pipe PRIVATE STC_PYTORCH_SCHEDULES="${STC_PYTORCH_SCHEDULES}")

if(STC_CUDA_FOUND AND STC_NCCL_FOUND)
    stc_add_gpu_tests(train_gpu failure_test.c result_test.c run.c step_test.c)
    target_link_libraries(test_train_gpu PRIVATE test_support)
endif()

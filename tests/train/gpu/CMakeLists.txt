if(STC_CUDA_FOUND AND STC_NCCL_FOUND)
    stc_add_gpu_tests(train_gpu capture_test.c failure_test.c families_test.c images_test.c
        indexing_test.c records_test.c result_test.c run.c saved_test.c step_test.c t5_test.c
        wait_test.c layer_collectives_test.c ../layer_collectives/meshed_net.c
        rules_test.c ../../optim/rules.c ../../io/trace/recorded.c
        ${PROJECT_SOURCE_DIR}/tests/models/small.c ${PROJECT_SOURCE_DIR}/tests/models/small_t5.c
        ${PROJECT_SOURCE_DIR}/tests/io/scratch.c anomaly_test.c ../trapped_net.c)
    target_link_libraries(test_train_gpu PRIVATE test_support)
endif()

# The same program that the install test runs on threads and under mpirun. It must first fail where
# a GPU does, or it might have passed on the CPU.
if(STC_CUDA_FOUND AND NOT STC_SANITIZE)
    add_executable(mlp_on_gpu ${PROJECT_SOURCE_DIR}/examples/mlp.c)
    target_link_libraries(mlp_on_gpu PRIVATE stagecoach_standin)
    add_test(NAME example_on_gpu COMMAND sh -c "STANDIN_FAIL=cudaGraphLaunch:1 $0; $0" $<TARGET_FILE:mlp_on_gpu>)
    set_tests_properties(example_on_gpu PROPERTIES
        PASS_REGULAR_EXPRESSION "cudaGraphLaunch.*\nloss 0\\.00[0-9]+ \n$")
endif()

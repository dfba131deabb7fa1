stc_add_tests(train
    anomaly_test.c trapped_net.c
    allocation_test.c batch_norm_test.c clock_offset_test.c failure_test.c handles_test.c
    indices_test.c layout_test.c loop_test.c metrics_test.c mistakes_test.c pitfalls_test.c
    running_moments_test.c same_bits_test.c step_test.c targets_test.c trainer_test.c
    elementwise_test.c indexing_test.c work_stealing_test.c)
target_link_libraries(test_train PRIVATE test_support)
# allocation_test.c stands between the library and the system's allocators.
target_link_options(test_train PRIVATE
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign,--wrap=mmap)

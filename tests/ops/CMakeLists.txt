stc_add_tests(ops
    attention_test.c cache_test.c cases.c exact_sum_test.c gradients_test.c head_parts.c
    head_test.c images_test.c indexing_test.c precision_test.c reduction_test.c shapes_test.c
    elementwise_test.c sliced_head_test.c storage_test.c values_test.c)
target_link_libraries(test_ops PRIVATE test_support)

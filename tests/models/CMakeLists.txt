stc_add_tests(models
    bert_test.c families_test.c generation_test.c gpt2_test.c head_test.c padding_free_test.c
    parallel_test.c same_bits_test.c small.c small_t5.c t5_generation_test.c t5_test.c
    work_test.c language_model_test.c ${PROJECT_SOURCE_DIR}/tests/io/scratch.c)
target_link_libraries(test_models PRIVATE test_support)
# generation_test.c counts the library's allocations.
target_link_options(test_models PRIVATE LINKER:--wrap=stc_allocate)

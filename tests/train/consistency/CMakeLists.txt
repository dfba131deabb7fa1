stc_add_tests(consistency calls_test.c loading_test.c partial_test.c values_test.c
    ../../io/data/reading.c ../../io/data/toy_tokenizers.c ../../io/scratch.c)
target_link_libraries(test_consistency PRIVATE test_support)
# loading_test.c counts the rows that are read.
target_link_options(test_consistency PRIVATE LINKER:--wrap=stc_row_read)

stc_add_tests(tasks classify_test.c dpo_test.c own_test.c seq2seq_test.c ../models/small.c
    ../io/data/formats/toy_formats.c ../io/data/reading.c ../io/data/toy_tokenizers.c ../io/scratch.c)
target_link_libraries(test_tasks PRIVATE test_support)

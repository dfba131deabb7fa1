stc_add_tests(tokenizer bytes_test.c ${PROJECT_SOURCE_DIR}/tests/io/scratch.c)

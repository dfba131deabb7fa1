stc_add_tests(data dataset_test.c ${PROJECT_SOURCE_DIR}/tests/io/scratch.c)

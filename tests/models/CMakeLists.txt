stc_add_tests(models gpt2_test.c language_model_test.c ${PROJECT_SOURCE_DIR}/tests/io/scratch.c)

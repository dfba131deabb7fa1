stc_add_tests(io
    config_test.c dataset_test.c file_test.c safetensors_test.c scratch.c tokenizer_test.c)

stc_add_tests(tokenizer
    added_test.c allocation_test.c bpe_test.c bytes_test.c chat_test.c decoder_test.c
    encoder_test.c files_test.c normalizers_test.c pre_tokenizers_test.c refusals_test.c samples.c
    wordpiece_test.c ${PROJECT_SOURCE_DIR}/tests/io/scratch.c)
# allocation_test.c stands between the library and the system's allocator.
target_link_options(test_tokenizer PRIVATE LINKER:--wrap=calloc)

stc_add_tests(tokenizer
    allocation_test.c bytes_test.c charsmap.c encoder_test.c files_test.c pair_test.c
    refusals_test.c samples.c threads_test.c
    chat/chat_test.c chat/replies_test.c
    components/added_tokens_test.c components/bpe_test.c
    components/decoder_test.c components/normalizers_test.c components/pre_tokenizers_test.c
    components/precompiled_test.c components/unigram_test.c components/wordpiece_test.c
    components/character_bpe_test.c continuation_test.c ../scratch.c)
# allocation_test.c stands between the library and the system's allocator.
target_link_options(test_tokenizer PRIVATE LINKER:--wrap=calloc)

stc_add_tests(data
    dataset_test.c digest_test.c masking_test.c reading.c statistics_test.c toy_tokenizers.c
    cache/cached.c cache/entry_test.c cache/key_test.c cache/sharing_test.c
    csv/table_test.c files/changes_test.c files/compressed_test.c files/folder_test.c
    formats/allocation_test.c formats/encoding_test.c formats/rows_test.c formats/toy_formats.c
    mixture/numbered.c mixture/split_test.c mixture/weights_test.c
    records/columns_test.c records/keys_test.c records/packing_test.c records/records_test.c
    records/tools_test.c
    stream/text_test.c stream/token_file_test.c
    ../scratch.c)
target_link_options(test_data PRIVATE LINKER:--wrap=calloc)

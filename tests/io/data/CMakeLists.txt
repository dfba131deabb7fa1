stc_add_tests(data
    changes_test.c dataset_test.c digest_test.c folder_test.c keys_test.c masking_test.c reading.c
    records_test.c table_test.c text_test.c token_file_test.c toy_tokenizers.c ../scratch.c)

stc_add_command_tests(cli_data files_test.c meaning_test.c mixing_test.c packing_test.c padding_free_test.c
                      task_rows_test.c task_test.c token_counts_test.c)

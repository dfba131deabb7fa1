stc_add_command_tests(cli_runs divergence_test.c epochs_test.c folder_test.c names_test.c
    narrowing_test.c retention_test.c)

stc_add_command_tests(cli_runs divergence_test.c epochs_test.c folder_test.c names_test.c
    narrowing_test.c retention_test.c early_stopping_test.c watching_test.c)
if(NOT STC_SANITIZE) # it reads billions of tokens
    target_sources(test_cli_runs PRIVATE large_data_test.c)
endif()

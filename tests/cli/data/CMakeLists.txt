stc_add_command_tests(cli_data meaning_test.c)

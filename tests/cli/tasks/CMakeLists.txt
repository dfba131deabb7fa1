stc_add_command_tests(cli_tasks classify_test.c dpo_test.c ../mesh/families.c)

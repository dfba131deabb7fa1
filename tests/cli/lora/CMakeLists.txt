stc_add_command_tests(cli_lora adapters.c base_test.c foreign_test.c train_test.c)

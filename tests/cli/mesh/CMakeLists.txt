stc_add_command_tests(cli_mesh families.c exact_test.c output_test.c processes_test.c resume_test.c)

stc_add_command_tests(cli_config file_test.c mistakes_test.c other_tools_test.c repeat_test.c
    ${PROJECT_SOURCE_DIR}/src/cli/options/other_tools.c)
target_compile_definitions(test_cli_config PRIVATE
    STC_CONFIG_PAGE="${PROJECT_SOURCE_DIR}/docs/reference/config.md")

stc_add_command_tests(cli_export added_tokens_test.c markers_test.c
    pass_through_test.c settings_test.c)
target_compile_definitions(test_cli_export PRIVATE
    STC_PLAIN_MARKERS="${CMAKE_CURRENT_SOURCE_DIR}/plain_markers")

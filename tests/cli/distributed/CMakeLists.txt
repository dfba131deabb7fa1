stc_add_command_tests(cli_distributed copies_test.c hub_ranks_test.c launchers_test.c slurm_test.c
    ${PROJECT_SOURCE_DIR}/tests/io/hub/network_guard.c ${PROJECT_SOURCE_DIR}/tests/io/hub/server.c)
target_compile_definitions(test_cli_distributed PRIVATE
    STC_MANUALS_JOB="${PROJECT_SOURCE_DIR}/tests/slurm/manuals-job")

# A program of tests that run the real command: stc_add_command_tests(NAME FILE...).
function(stc_add_command_tests name)
    set(tests ${PROJECT_SOURCE_DIR}/tests)
    stc_add_tests(${name} ${ARGN} ${tests}/cli/command.c ${tests}/cli/runs.c ${tests}/io/scratch.c
        ${tests}/io/data/toy_tokenizers.c)
    target_compile_definitions(test_${name} PRIVATE STC_COMMAND="$<TARGET_FILE:stagecoach>"
        STC_MPI_SCRIPTS="${tests}/collectives/mpi" STC_FIRST_FORMAT="${tests}/cli/first_format")
    add_dependencies(test_${name} stagecoach)
endfunction()

stc_add_command_tests(cli
    data_test.c device_test.c eval_test.c export_test.c generate_test.c hub_test.c
    launcher_test.c layout_test.c refusal_test.c rescue_test.c run_folder_test.c sampler_test.c
    sharding_test.c signals_test.c tokenize_test.c trace_test.c train_test.c usage_test.c
    launch_test.c plan_test.c report_test.c schedule_test.c timeline_test.c utf8_test.c
    kills_test.c resume_refusal_test.c resume_test.c saving_test.c step_export_test.c
    first_format_test.c micro_batch_test.c plan_kernels_test.c time_limit_test.c
    ${PROJECT_SOURCE_DIR}/src/cli/time_limit.c
    ${PROJECT_SOURCE_DIR}/src/cli/sampler.c ${PROJECT_SOURCE_DIR}/src/cli/utf8.c
    ../io/hub/fence.c ../io/hub/server.c)

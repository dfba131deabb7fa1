# A program of tests that run the real command: stc_add_command_tests(NAME FILE...).
function(stc_add_command_tests name)
    set(tests ${PROJECT_SOURCE_DIR}/tests)
    stc_add_tests(${name} ${ARGN} ${tests}/cli/command.c ${tests}/cli/runs.c ${tests}/io/scratch.c
        ${tests}/io/data/toy_tokenizers.c)
    target_compile_definitions(test_${name} PRIVATE STC_COMMAND="$<TARGET_FILE:stagecoach>"
        STC_MPI_SCRIPTS="${tests}/collectives/mpi" STC_FIRST_FORMAT="${tests}/cli/first_format"
        STC_SECOND_FORMAT="${tests}/cli/second_format"
        STC_THIRD_FORMAT="${tests}/cli/third_format")
    add_dependencies(test_${name} stagecoach)
endfunction()

stc_add_command_tests(cli
    first_format_test.c launcher_test.c second_format_test.c signals_test.c third_format_test.c
    commands/eval_test.c commands/export_test.c commands/generate_test.c commands/launch_test.c
    commands/plan_test.c commands/plan_kernels_test.c commands/prompts_test.c commands/sampler_test.c
    commands/schedule_test.c commands/step_export_test.c commands/timeline_test.c
    commands/tokenize_test.c
    commands/train/kills_test.c commands/train/rescue_test.c commands/train/resume_test.c
    commands/train/resume_refusal_test.c commands/train/run_folder_test.c
    commands/train/saving_test.c commands/train/trace_test.c commands/train/muon_test.c
    commands/train/train_test.c
    options/device_test.c options/layout_test.c options/micro_batch_test.c options/refusal_test.c
    options/sharding_test.c options/usage_test.c
    inputs/chat_template_test.c
    inputs/data_test.c inputs/hub_test.c inputs/long_record_test.c inputs/token_cache_test.c
    report/report_test.c
    ${PROJECT_SOURCE_DIR}/src/cli/commands/generate/sampler.c
    ../io/hub/network_guard.c ../io/hub/server.c)

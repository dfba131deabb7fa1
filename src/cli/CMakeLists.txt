# The command's objects, main included, so that tests can link them against another device.
add_library(stagecoach_command OBJECT
    distributed.c main.c signals.c
    commands/devices.c commands/download.c commands/eval.c commands/export.c commands/launch.c
    commands/plan.c commands/schedule.c commands/schedule_timing.c commands/timeline.c
    commands/tokenize.c
    commands/generate/generate.c commands/generate/prompt.c commands/generate/reply.c
    commands/generate/sampler.c
    commands/train/checkpoint_metadata.c commands/train/resume_checks.c commands/train/short_batch.c
    commands/train/train.c commands/train/train_fingerprints.c commands/train/train_saving.c
    commands/train/train_setup.c commands/train/train_steps.c
    inputs/consistency.c inputs/data.c inputs/engine.c inputs/fingerprint.c inputs/source.c
    inputs/vocabulary.c
    options/allowed_changes.c options/arguments.c options/choices.c options/device.c
    options/layout.c options/micro_batch.c options/options.c options/resumed_options.c
    options/schedule_choice.c options/values.c options/values_json.c
    options/help/completion.c options/help/completion_bash.c options/help/completion_zsh.c
    options/help/help.c options/help/man_page.c
    output/console.c output/escape.c output/number_format.c output/output_file.c output/own_files.c
    output/paths.c output/progress.c output/results.c output/string_buffer.c output/utf8.c
    report/drawing_frame.c report/drawing_svg.c report/drawing_terminal.c report/loss_curve.c
    report/markup.c report/plan_output.c report/report.c report/rows.c report/summary.c
    run/checkpoints.c run/disk_space.c run/loss_monitor.c run/metrics.c run/run_folder.c
    run/run_lock.c run/run_paths.c run/score.c run/time_limit.c)
target_include_directories(stagecoach_command PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(stagecoach_command PRIVATE ${STC_STRICT_WARNINGS})
target_link_libraries(stagecoach_command PUBLIC PkgConfig::JANSSON Threads::Threads m)

add_executable(stagecoach)
add_executable(stagecoach::command ALIAS stagecoach)
target_link_libraries(stagecoach PRIVATE stagecoach_command stagecoach_static)

# The command's objects, main included, so that tests can link them against another device.
add_library(stagecoach_command OBJECT
    distributed.c main.c signals.c
    commands/devices.c commands/download.c commands/eval.c commands/export.c commands/launch.c
    commands/plan.c commands/schedule.c commands/schedule_timing.c commands/timeline.c
    commands/tokenize.c
    commands/generate/batch.c commands/generate/generate.c commands/generate/prompt.c
    commands/generate/prompts.c commands/generate/reply.c commands/generate/sampler.c
    commands/train/callbacks.c commands/train/checkpoint_metadata.c commands/train/events.c
    commands/train/export_loss.c commands/train/fingerprints.c commands/train/reference.c
    commands/train/resume_checks.c commands/train/setup.c commands/train/short_batch.c
    commands/train/train.c
    inputs/adapter.c inputs/batches.c inputs/chat_template.c inputs/consistency.c inputs/data.c
    inputs/degrees.c inputs/engine.c inputs/fingerprint.c inputs/long_rows.c inputs/mixing.c
    inputs/optimizer.c inputs/reference.c
    inputs/remedies.c inputs/shapes.c inputs/source.c inputs/task.c inputs/vocabulary.c
    options/allowed_changes.c options/arguments.c options/choices.c options/device.c
    options/layout.c options/micro_batch.c options/options.c options/resumed_options.c
    options/schedule_choice.c options/values.c options/values_json.c
    options/names.c options/other_tools.c commands/train/run_config.c
    options/config/config_file.c options/config/config_value.c options/config/locate.c
    options/config/yaml_read.c options/config/yaml_write.c
    options/help/completion.c options/help/completion_bash.c options/help/completion_zsh.c
    options/help/help.c options/help/man_page.c
    output/console.c output/escape.c output/output_file.c output/own_files.c output/paths.c
    output/progress.c output/results.c output/string_buffer.c
    report/plan_output.c report/rows.c report/summary.c report/terminal_drawing.c)
target_include_directories(stagecoach_command PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(stagecoach_command PRIVATE ${STC_STRICT_WARNINGS})
target_link_libraries(stagecoach_command PUBLIC PkgConfig::JANSSON PkgConfig::YAML Threads::Threads m)

add_executable(stagecoach)
add_executable(stagecoach::command ALIAS stagecoach)
target_link_libraries(stagecoach PRIVATE stagecoach_command stagecoach_static)

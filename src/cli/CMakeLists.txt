# The command's objects, main included, so that tests can link them against another device.
add_library(stagecoach_command OBJECT
    agreement.c arguments.c checkpoints.c completion.c completion_bash.c completion_zsh.c
    composition.c console.c data.c device.c devices.c disk_room.c download.c drawing_frame.c
    drawing_svg.c drawing_terminal.c escape.c eval.c export.c fingerprint.c forecast.c generate.c
    help.c inheritance.c job.c launch.c layout.c loss_curve.c loss_monitor.c main.c manual.c
    markup.c metrics.c micro_batch.c notes.c options.c output.c own_files.c paths.c permissions.c
    plan.c progress.c prompt.c reply.c report.c results.c resumption.c rows.c run_folder.c
    run_lock.c run_paths.c sampler.c schedule.c schedule_choice.c schedule_run.c score.c
    short_batch.c signals.c source.c spelling.c summary.c team.c time_limit.c timeline.c tokenize.c
    train.c train_fingerprints.c train_saving.c train_setup.c train_steps.c utf8.c values.c
    values_json.c vocabulary.c words.c)
target_include_directories(stagecoach_command PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(stagecoach_command PRIVATE ${STC_STRICT_WARNINGS})
target_link_libraries(stagecoach_command PUBLIC PkgConfig::JANSSON Threads::Threads m)

add_executable(stagecoach)
add_executable(stagecoach::command ALIAS stagecoach)
target_link_libraries(stagecoach PRIVATE stagecoach_command stagecoach_static)

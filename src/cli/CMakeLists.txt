# The command's objects, main included, so that tests can link them against another device.
add_library(stagecoach_command OBJECT
    agreement.c arguments.c console.c data.c device.c devices.c download.c eval.c generate.c
    help.c job.c launch.c layout.c main.c options.c paths.c progress.c prompt.c results.c rows.c
    run_folder.c sampler.c score.c signals.c source.c summary.c team.c tokenize.c train.c utf8.c
    forecast.c plan.c reply.c schedule.c schedule_choice.c schedule_run.c values.c words.c)
target_sources(stagecoach_command PRIVATE
    drawing_frame.c drawing_svg.c drawing_terminal.c loss_curve.c markup.c report.c timeline.c)
target_sources(stagecoach_command PRIVATE completion.c completion_bash.c completion_zsh.c manual.c)
target_include_directories(stagecoach_command PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(stagecoach_command PRIVATE ${STC_STRICT_WARNINGS})
target_link_libraries(stagecoach_command PUBLIC PkgConfig::JANSSON Threads::Threads m)

add_executable(stagecoach)
add_executable(stagecoach::command ALIAS stagecoach)
target_link_libraries(stagecoach PRIVATE stagecoach_command stagecoach_static)

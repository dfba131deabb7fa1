add_executable(stagecoach
    agreement.c arguments.c console.c devices.c eval.c generate.c help.c job.c layout.c main.c
    options.c progress.c results.c run_folder.c sampler.c score.c signals.c summary.c team.c train.c
    utf8.c values.c words.c)
target_compile_options(stagecoach PRIVATE ${STC_STRICT_WARNINGS})
target_link_libraries(stagecoach PRIVATE stagecoach_static PkgConfig::JANSSON m)

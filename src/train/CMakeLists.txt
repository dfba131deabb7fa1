target_sources(stagecoach_objects PRIVATE
    accord.c catalog.c crew.c fill.c generation.c moments.c pass.c prepare.c record.c skew.c save.c state.c step.c trainer.c trim.c watch.c)
add_subdirectory(plan)

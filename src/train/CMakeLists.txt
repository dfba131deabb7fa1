target_sources(stagecoach_objects PRIVATE
    accord.c catalog.c crew.c generation.c moments.c pass.c prepare.c record.c skew.c step.c
    trainer.c trim.c watch.c)
target_sources(stagecoach_objects PRIVATE
    fill.c holding.c inventory.c rank_file.c resume.c save.c state.c)
add_subdirectory(plan)

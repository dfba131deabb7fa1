target_sources(stagecoach_objects PRIVATE
    accord.c catalog.c crew.c fill.c fit.c generation.c layout.c pass.c state.c step.c trainer.c
    trim.c)

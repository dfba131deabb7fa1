target_sources(stagecoach_objects PRIVATE
    accord.c catalog.c crew.c fill.c fit.c generation.c hardware.c layout.c pass.c prepare.c state.c
    step.c trainer.c trim.c)

target_sources(stagecoach_objects PRIVATE catalog.c crew.c layout.c step.c trainer.c weights.c)

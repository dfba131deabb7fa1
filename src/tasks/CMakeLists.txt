target_sources(stagecoach_objects PRIVATE language_modeling.c tasks.c)

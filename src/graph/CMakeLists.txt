target_sources(stagecoach_objects PRIVATE tensor.c)

target_sources(stagecoach_objects PRIVATE threads.c)

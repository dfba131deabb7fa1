target_sources(stagecoach_objects PRIVATE absent.c)

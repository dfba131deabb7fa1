target_sources(stagecoach_objects PRIVATE optimizer.c rate.c)

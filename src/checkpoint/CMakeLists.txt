target_sources(stagecoach_objects PRIVATE policy.c region.c)

target_sources(stagecoach_objects PRIVATE bytes.c)

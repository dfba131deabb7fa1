target_sources(stagecoach_objects PRIVATE config.c json.c python.c scan.c)

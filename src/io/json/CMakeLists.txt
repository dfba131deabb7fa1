target_sources(stagecoach_objects PRIVATE config.c cursor.c json.c python.c scan.c)

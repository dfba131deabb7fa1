target_sources(stagecoach_objects PRIVATE dialect.c pattern.c tables.c unicode.c)

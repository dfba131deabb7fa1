target_sources(stagecoach_objects PRIVATE header.c reader.c table.c)

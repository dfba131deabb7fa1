target_sources(stagecoach_objects PRIVATE buffer.c magic.c text.c utf8.c)

target_sources(stagecoach_objects PRIVATE buffer.c decompressor.c magic.c text.c utf8.c)

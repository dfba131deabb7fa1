target_sources(stagecoach_objects PRIVATE
    blend.c mixture.c part.c sources.c split.c statistics.c)

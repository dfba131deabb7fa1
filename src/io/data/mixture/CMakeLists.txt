target_sources(stagecoach_objects PRIVATE
    blend.c component_files.c components.c mixture.c part.c split.c statistics.c)

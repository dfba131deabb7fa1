target_sources(stagecoach_objects PRIVATE access.c builtin.c functions.c lazy_filters.c
    methods.c number_filters.c sequence_filters.c tests.c text_filters.c)

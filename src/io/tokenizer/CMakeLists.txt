target_sources(stagecoach_objects PRIVATE
    build.c bytes.c config.c continuation.c encoder.c export.c extend.c fields.c pair.c
    tokenizer.c vocabulary.c)
add_subdirectory(chat)
add_subdirectory(components)
add_subdirectory(unicode)

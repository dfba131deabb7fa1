target_sources(stagecoach_objects PRIVATE
    stream.c text_queue.c text_reader.c token_file.c vocabulary_check.c)

target_sources(stagecoach_objects PRIVATE choice.c language_modeling.c seq2seq.c tasks.c)

target_sources(stagecoach_objects PRIVATE language_modeling.c seq2seq.c tasks.c)

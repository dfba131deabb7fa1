target_sources(stagecoach_objects PRIVATE architecture.c bert.c gpt2.c llama.c parts.c settings.c)
target_sources(stagecoach_objects PRIVATE export.c freeze.c language_model.c origin.c)

target_sources(stagecoach_objects PRIVATE gpt2.c language_model.c)

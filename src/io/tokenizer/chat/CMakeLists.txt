target_sources(stagecoach_objects PRIVATE chat.c format.c render.c)

target_sources(stagecoach_objects PRIVATE
    bell.c clock.c heap.c memory.c pool.c random.c status.c version.c)

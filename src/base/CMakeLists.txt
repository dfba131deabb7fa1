target_sources(stagecoach_objects PRIVATE
    bell.c clock.c file.c heap.c memory.c pool.c quota.c random.c status.c topology.c version.c)

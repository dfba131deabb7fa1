target_sources(stagecoach_objects PRIVATE
    offload.c policy.c recompute.c region.c selective.c)

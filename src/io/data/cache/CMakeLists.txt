target_sources(stagecoach_objects PRIVATE
    cache.c claim.c corpus_cache.c corpus_index.c entry.c folder.c key.c summary.c)

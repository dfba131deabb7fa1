target_sources(stagecoach_objects PRIVATE
    collectives.c flat_parameter.c prefetch.c reduce.c runtime.c state.c storage.c storage_check.c
    storage_rules.c strategy.c unshard.c usage.c wrap.c)

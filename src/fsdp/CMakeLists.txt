target_sources(stagecoach_objects PRIVATE
    collectives.c flat_parameter.c runtime.c storage_rules.c strategy.c)

target_sources(stagecoach_objects PRIVATE strategy.c traffic.c units.c)

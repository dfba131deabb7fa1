target_sources(stagecoach_objects PRIVATE
    auxiliary.c captures.c emitter.c overlap.c program.c scalars.c span.c verify.c)

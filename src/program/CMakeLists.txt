target_sources(stagecoach_objects PRIVATE
    addresses.c assembler.c auxiliary.c best_fit.c buffer_table.c captures.c cursor.c emitter.c
    interner.c overlap.c program.c scalars.c size_classes.c span.c verify.c)

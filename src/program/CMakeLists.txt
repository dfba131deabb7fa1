target_sources(stagecoach_objects PRIVATE
    assembler.c auxiliary.c buffer_table.c captures.c cursor.c emitter.c interner.c overlap.c
    program.c scalars.c span.c verify.c
    allocation/addresses.c allocation/best_fit.c allocation/size_classes.c
    proofs/memory.c proofs/progress.c)

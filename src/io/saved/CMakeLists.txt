target_sources(stagecoach_objects PRIVATE
    checksum.c directory.c finalize.c find.c frozen_files.c manifest_read.c manifest_write.c
    open_files.c ranges.c step.c tensors.c)

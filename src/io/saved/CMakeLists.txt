target_sources(stagecoach_objects PRIVATE
    checksum.c find.c manifest_read.c manifest_write.c seal.c shelf.c step.c)

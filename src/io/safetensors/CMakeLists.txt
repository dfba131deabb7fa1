target_sources(stagecoach_objects PRIVATE
    bind.c header.c read.c stored_dtype.c weight_index.c write.c)

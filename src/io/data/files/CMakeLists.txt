target_sources(stagecoach_objects PRIVATE
    compressed.c file_kind.c listing.c saved_dataset.c selection.c source_file.c subsets.c)

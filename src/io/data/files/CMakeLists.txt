target_sources(stagecoach_objects PRIVATE file_kind.c listing.c selection.c source_file.c)

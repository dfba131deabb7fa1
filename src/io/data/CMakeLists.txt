target_sources(stagecoach_objects PRIVATE dataset.c listing.c shuffle.c text.c)

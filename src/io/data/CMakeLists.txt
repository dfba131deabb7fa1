target_sources(stagecoach_objects PRIVATE
    batch_reader.c column_check.c corpus.c corpus_files.c dataset.c digest.c masking.c open_context.c readahead.c
    row.c row_sums.c shuffle.c spill.c)
add_subdirectory(arrow)
add_subdirectory(cache)
add_subdirectory(csv)
add_subdirectory(files)
add_subdirectory(formats)
add_subdirectory(mixture)
add_subdirectory(records)
add_subdirectory(stream)

target_sources(stagecoach_objects PRIVATE
    corpus.c dataset.c digest.c intake.c listing.c masking.c parser.c prose.c readahead.c record.c
    records.c shuffle.c source_file.c spill.c splitter.c stream.c survey.c token_file.c)

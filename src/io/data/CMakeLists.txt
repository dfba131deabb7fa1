target_sources(stagecoach_objects PRIVATE
    corpus.c csv_reader.c dataset.c digest.c encode_alpaca.c encode_chat.c encode_ids.c
    encode_text.c file_kind.c form.c intake.c listing.c masking.c members.c mending.c parser.c
    prose.c readahead.c record.c record_file.c records.c selection.c shuffle.c source_file.c spill.c
    splitter.c stream.c survey.c table.c table_header.c token_file.c)

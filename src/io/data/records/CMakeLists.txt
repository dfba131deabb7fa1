target_sources(stagecoach_objects PRIVATE
    batch.c best_fit.c columns.c encode_alpaca.c encode_chat.c encode_ids.c encode_text.c format.c
    lines.c members.c parser.c place.c record.c record_file.c rows.c splitter.c store.c turns.c)

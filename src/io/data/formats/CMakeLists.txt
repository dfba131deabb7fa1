target_sources(stagecoach_objects PRIVATE
    keys.c layout.c record.c stored_row.c tensors.c tokens.c two_replies.c)

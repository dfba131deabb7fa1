target_sources(stagecoach_objects PRIVATE
    dialect.c grapheme.c grapheme_table.c pattern.c tables.c unicode.c)

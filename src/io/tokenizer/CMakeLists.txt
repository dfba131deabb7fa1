target_sources(stagecoach_objects PRIVATE
    added.c bpe.c buffer.c build.c bytes.c chat.c config.c decoder.c dialect.c encoder.c export.c
    extend.c fields.c filter.c layout.c normalizers.c pattern.c post_processors.c pre_tokenizers.c
    tokenizer.c transcript.c unicode.c unicode_tables.c vocabulary.c wordpiece.c)

target_sources(stagecoach_objects PRIVATE
    added_tokens.c bpe.c byte_fallback.c character_bpe.c decoder.c decoder_steps.c filter.c merges.c
    metaspace.c normalizers.c post_processors.c pre_tokenizers.c precompiled.c replace.c unigram.c
    wordpiece.c)

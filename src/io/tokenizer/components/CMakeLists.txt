target_sources(stagecoach_objects PRIVATE
    added_tokens.c bpe.c decoder.c filter.c metaspace.c normalizers.c post_processors.c
    pre_tokenizers.c precompiled.c replace.c unigram.c wordpiece.c)

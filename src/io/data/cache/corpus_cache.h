// What a corpus's files tokenize to, from the cache or into it.
#ifndef STC_IO_DATA_CACHE_CORPUS_CACHE_H
#define STC_IO_DATA_CACHE_CORPUS_CACHE_H

#include "io/data/corpus.h"

typedef stc_status stc_corpus_tokenizer(stc_corpus *corpus, stc_open_context *context,
                                        stc_names paths);

// Leaves the corpus as `tokenize` would, which it calls unless the cache has the result. But the
// files that are read in place may be closed.
STC_MUST_USE stc_status stc_corpus_tokenize_once(stc_corpus *corpus, stc_open_context *context,
                                                 stc_names paths, stc_corpus_tokenizer *tokenize);

#endif

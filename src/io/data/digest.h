// The fingerprint of a data set's contents.
#ifndef STC_IO_DATA_DIGEST_H
#define STC_IO_DATA_DIGEST_H

#include "io/data/corpus.h"

enum { STC_DIGEST_BLOCK_TOKENS = 1 << 18 };
enum { STC_FINGERPRINTED_BLOCKS = (1 << 30) / STC_DIGEST_BLOCK_TOKENS };

typedef struct stc_digest_options {
    // Of each of the corpus's parts: the first, the last, and others evenly between. 2 or more.
    int64_t most_blocks;
    bool (*keep_going)(void *context); // may be NULL
    void *context;
} stc_digest_options;

STC_MUST_USE stc_status stc_corpus_digest(const stc_corpus *corpus, stc_digest_options options,
                                          uint64_t *out_digest);

// Does the part of that work that reads the tokens, for STC_FINGERPRINTED_BLOCKS, and leaves it in
// the corpus for the cache to keep. The corpus has read its files, and need have no rows yet.
STC_MUST_USE stc_status stc_corpus_remember_digest(stc_corpus *corpus,
                                                   bool (*keep_going)(void *context),
                                                   void *context);

// 0 if that digest reads all of the corpus, and otherwise one of when its files were last written.
uint64_t stc_corpus_digest_times(const stc_corpus *corpus, int64_t most_blocks);

#endif

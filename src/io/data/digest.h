// The fingerprint of a data set's contents.
#ifndef STC_IO_DATA_DIGEST_H
#define STC_IO_DATA_DIGEST_H

#include "io/data/mixture/mixture.h"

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

// Works that out for STC_FINGERPRINTED_BLOCKS, and leaves it in
// the corpus for the cache to keep.
STC_MUST_USE stc_status stc_corpus_remember_digest(stc_corpus *corpus,
                                                   bool (*keep_going)(void *context),
                                                   void *context);

// Of its corpora, and of how its rows are made and taken.
STC_MUST_USE stc_status stc_mixture_digest(const stc_mixture *mixture, stc_digest_options options,
                                           uint64_t *out_digest);

// 0 if that digest reads all of the mixture, and otherwise one of when its files were last written.
uint64_t stc_mixture_digest_times(const stc_mixture *mixture, int64_t most_blocks);

#endif

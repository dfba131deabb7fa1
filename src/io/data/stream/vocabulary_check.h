// Looks for tokens outside the vocabulary in token files, as far as a quick start allows.
#ifndef STC_IO_DATA_STREAM_VOCABULARY_CHECK_H
#define STC_IO_DATA_STREAM_VOCABULARY_CHECK_H

#include "io/data/stream/stream.h"

// It checks 2^26 tokens however long that takes, and more for up to a second. The two ends come
// first and the rest in random order, so a bad file among many is soon found. Files whose width
// cannot hold a bad token need no check.
STC_MUST_USE stc_status stc_check_stream_vocabulary(const stc_id_stream *stream, stc_pool *pool,
                                                    int64_t *out_unchecked_tokens);

#endif

// Cutting padding off micro-batches. There are only a few lengths, so that all can be compiled
// before the first step, and a micro-batch's length depends on its own rows alone, so that the
// layout cannot change it.
#ifndef STC_PIPE_LENGTH_BUCKETS_H
#define STC_PIPE_LENGTH_BUCKETS_H

#include <stagecoach/batch.h>
#include <stagecoach/status.h>

enum { STC_MAX_LENGTH_BUCKETS = 8 };

typedef struct stc_length_buckets {
    int count;                               // 1 if nothing is cut
    int64_t lengths[STC_MAX_LENGTH_BUCKETS]; // from the longest down
    const int32_t *row_lengths;
} stc_length_buckets;

// `name` is the batch's tensor of lengths, or NULL to cut nothing. The batch has been checked.
STC_MUST_USE stc_status stc_length_buckets_of(stc_batch batch, const char *name, bool needs_data,
                                              stc_length_buckets *out_buckets);

// A tensor's shape at one of the lengths.
stc_batch_tensor stc_length_bucket_tensor(const stc_length_buckets *buckets, int length,
                                          stc_batch_tensor tensor);

// The shortest of the lengths that holds these rows.
int stc_length_bucket_choose(const stc_length_buckets *buckets, int64_t first_row, int64_t rows);

#endif

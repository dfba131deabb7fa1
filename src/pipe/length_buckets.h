// Length bucketing drops padding from the end of a micro-batch's rows. There are only a few
// lengths, so that all can be compiled before the first step, and a micro-batch's length depends on
// its own rows alone, so that the layout cannot change it.
//
// Rows with a source have as few pairs of lengths. Both shrink from *spans* that are in the ratio
// of their means, and neither is ever above its own full length. So a few long targets do not make
// every decoder long. With means of 70 and 450:
//
//     span 1024, 6583    1024  768  512  384  256  192  128   64
//     source              512  512  512  512  512  512  512  416
#ifndef STC_PIPE_LENGTH_BUCKETS_H
#define STC_PIPE_LENGTH_BUCKETS_H

#include <stagecoach/batch.h>
#include <stagecoach/status.h>

enum { STC_MAX_LENGTH_BUCKETS = 23 };

typedef struct stc_length_buckets {
    int count;                               // 1 without bucketing
    int64_t lengths[STC_MAX_LENGTH_BUCKETS]; // from the longest down
    const int32_t *row_lengths;              // the batch's

    bool has_source;
    int64_t sources[STC_MAX_LENGTH_BUCKETS]; // the same of the sources, or zeros
    const int32_t *source_lengths;
    double span, source_span;
} stc_length_buckets;

// `name` is the batch's tensor of lengths, or NULL for no bucketing. The batch has been checked.
STC_MUST_USE stc_status stc_length_buckets_of(stc_batch batch, const char *name,
                                              stc_row_statistics statistics, bool needs_data,
                                              stc_length_buckets *out_buckets);

// The tensor with the shape that it has in one of the buckets.
stc_batch_tensor stc_length_bucket_tensor(const stc_length_buckets *buckets, int bucket,
                                          stc_batch_tensor tensor);

// Gives the bucket that holds both usual lengths, of which 0 is the full one. It adds one, in the
// ratio of the spans, if all others are longer than need be.
int stc_length_buckets_add_usual(stc_length_buckets *buckets, int64_t length, int64_t source);

// The shortest bucket that holds a length, or these rows.
int stc_length_bucket_for(const stc_length_buckets *buckets, int64_t length);
int stc_length_bucket_choose(const stc_length_buckets *buckets, int64_t first_row, int64_t rows);

// The bucket that so many rows mostly take, or without statistics the longest.
int stc_length_bucket_expected(const stc_length_buckets *buckets, stc_row_statistics known,
                               int64_t rows);

// A bucket's tokens as a share of the longest's.
double stc_length_bucket_share(const stc_length_buckets *buckets, int bucket);

#endif

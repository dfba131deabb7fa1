// Which of the data is held out. It is cut into equal strata, each of which gives one record, or
// one span of the stream, at a place that is drawn from the seed. So the count is exact, every file
// has its share, and nothing is stored for a record.
//
// It counts records as they were read and the stream in tokens, so that a share is the same
// whatever becomes of them in rows.
#ifndef STC_IO_DATA_MIXTURE_SPLIT_H
#define STC_IO_DATA_MIXTURE_SPLIT_H

#include <stagecoach/dataset.h>

// Other values would hold other tokens out, and saved runs would not resume.
enum { STC_MOST_SPANS = 64, STC_LEAST_SPAN_TOKENS = 1 << 14 };

typedef struct stc_token_span {
    int64_t first, end;
} stc_token_span;

// Zero holds nothing out.
typedef struct stc_split {
    uint64_t key;
    int64_t records, held_records;
    int64_t span_count;
    stc_token_span spans[STC_MOST_SPANS]; // in order
} stc_split;

STC_MUST_USE stc_status stc_split_check(const stc_dataset_options *options);

// By the options' `val_split`. Each of the stream's rows moves on by `stride`.
STC_MUST_USE stc_status stc_split_draw(const stc_dataset_options *options, int64_t records,
                                       int64_t tokens, int64_t stride, stc_split *out_split);

bool stc_split_holds_record(const stc_split *split, int64_t record);

#endif

// The rows that a data set has of one component: those of the stream, and then the records. Under a
// split they are of one side only, and no row crosses a span of the other.
#ifndef STC_IO_DATA_MIXTURE_PART_H
#define STC_IO_DATA_MIXTURE_PART_H

#include "io/data/mixture/components.h"
#include "io/data/records/rows.h"

// Zero is an empty one. Clear it whether or not making it succeeded.
typedef struct stc_part {
    const stc_components *components;
    const stc_corpus *corpus;
    stc_token_span spans[STC_MOST_SPANS + 1]; // of the stream
    int span_count;
    int64_t stream_rows, stream_tokens;
    stc_record_rows record_rows;
    int64_t rows, tokens;

    // Among those of all parts. Masks are drawn by the numbers of the stream's rows and documents.
    int64_t first_row, first_masked;
} stc_part;

STC_MUST_USE stc_status stc_part_make(stc_part *part, const stc_components *components,
                                      int component, bool is_held_out);
void stc_part_clear(stc_part *part);

// The inputs of one of the stream's rows, without any frame.
stc_token_span stc_part_stream_row(const stc_part *part, int64_t row);

// How many rows one of its spans makes.
int64_t stc_part_rows_in(const stc_part *part, stc_token_span span);

// As stc_dataset_read_tokens.
STC_MUST_USE stc_status stc_part_read_tokens(const stc_part *part, stc_cursor *cursor,
                                             int64_t first, int64_t count, int32_t *out_ids);

#endif

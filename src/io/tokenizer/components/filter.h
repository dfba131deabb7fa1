// Encoding is a chain of filters, through which text streams:
//
//   added tokens -> normalizers -> normalized added tokens -> pre-tokenizers -> model
//        |                                  |                                    |
//        +----------------------------------+---------------> ids <--------------+
//
// A filter takes a series of pieces, and makes of each any number of pieces for the next. A piece
// may arrive in parts. The filter then deals with as much as no later part can change, and is shown
// the rest again with what follows. So a whole text and a stream take the same path.
#ifndef STC_IO_TOKENIZER_COMPONENTS_FILTER_H
#define STC_IO_TOKENIZER_COMPONENTS_FILTER_H

#include "io/text/buffer.h"
#include "io/tokenizer/unicode/pattern.h"

// Whole characters of a piece.
typedef struct stc_text_part {
    const char *text;
    int64_t size;
    bool ends; // the piece
} stc_text_part;

typedef struct stc_filter_instance stc_filter_instance;

// Deals with the first `*used` bytes of a part. That starts as its size, and stays so if it ends.
typedef stc_status stc_filter_run(stc_filter_instance *instance, stc_text_part part, int64_t *used);

typedef struct stc_filter {
    stc_filter_run *run;
    const void *settings;
} stc_filter;

// What a filter remembers within a piece. Zero is a piece's start.
typedef struct stc_filter_state {
    bool begun;           // the filter has used some of the piece
    int64_t shown_size;   // of what it holds, when it was last shown that
    int64_t search_start; // these two are offsets in what it holds
    int64_t text_start;
    int last_kind; // of character, in the filter's own terms
} stc_filter_state;

// One filter at work on one text. The instances of a chain lie in an array.
struct stc_filter_instance {
    stc_filter filter;
    stc_tokens *tokens;     // the chain's output
    bool *past_added_token; // whether the chain has found one in this text
    stc_filter_state state;
    stc_buffer held;
    stc_buffer scratch;
    stc_matcher *matcher;
};

STC_MUST_USE stc_status stc_filter_feed(stc_filter_instance *instance, stc_text_part part);

// Hands the next filter the bytes of `text` from `start` to `end`.
STC_MUST_USE static inline stc_status stc_filter_emit(stc_filter_instance *instance,
                                                      const char *text, int64_t start, int64_t end,
                                                      bool ends) {
    return stc_filter_feed(instance + 1, (stc_text_part){text + start, end - start, ends});
}

// For a filter that makes many small parts of one piece, each of which would cost the next filter a
// look at what it holds. The first gathers them in `scratch`, which a run must empty at its start,
// and the second hands on what is left there.
STC_MUST_USE stc_status stc_filter_gather(stc_filter_instance *instance, const char *text,
                                          int64_t size);
STC_MUST_USE stc_status stc_filter_flush(stc_filter_instance *instance, bool ends);

void stc_filter_instance_clear(stc_filter_instance *instance);

#endif

// Text files as parts of a stream of tokens.
#ifndef STC_IO_DATA_STREAM_TEXT_READER_H
#define STC_IO_DATA_STREAM_TEXT_READER_H

#include "io/data/stream/text_queue.h"
#include "io/text/text.h"

// Appends the tokens of the context's file, whose text is at its first window.
STC_MUST_USE stc_status stc_append_text_file(stc_text_queue *queue, stc_text *text);

// Appends the end-of-text token, if there is one.
STC_MUST_USE stc_status stc_append_end_of_text(stc_text_queue *queue);

#endif

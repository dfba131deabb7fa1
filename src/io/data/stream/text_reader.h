// Text files as parts of a stream of tokens.
#ifndef STC_IO_DATA_STREAM_TEXT_READER_H
#define STC_IO_DATA_STREAM_TEXT_READER_H

#include "io/data/stream/stream.h"
#include "io/text/text.h"

// Appends the tokens of the intake's file, whose text is at its first window.
STC_MUST_USE stc_status stc_prose_append(stc_id_stream *stream, const stc_intake *intake,
                                         stc_text *text);

// Appends the end-of-text token, if there is one.
STC_MUST_USE stc_status stc_prose_separate(stc_id_stream *stream, const stc_intake *intake);

#endif

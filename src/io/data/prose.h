// Text files as parts of a stream of tokens.
#ifndef STC_IO_DATA_PROSE_H
#define STC_IO_DATA_PROSE_H

#include "io/data/stream.h"

// Appends a file's tokens. The path must outlive the stream.
STC_MUST_USE stc_status stc_prose_append(stc_id_stream *stream, const stc_intake *intake,
                                         const char *path);

// Appends the end-of-text token, if there is one.
STC_MUST_USE stc_status stc_prose_separate(stc_id_stream *stream, const stc_intake *intake);

#endif

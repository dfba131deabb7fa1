// One long run of tokens, pieced together from files and from tokens that were made in memory.
//
// It is read with pread and never mapped: a mapping would count toward the process's memory, and
// would turn a file that shrinks into SIGBUS.
#ifndef STC_IO_DATA_STREAM_STREAM_H
#define STC_IO_DATA_STREAM_STREAM_H

#include "io/data/files/source_file.h"
#include "io/data/open_context.h"
#include "io/data/spill.h"
#include "io/data/stream/token_file.h"

typedef struct stc_stream_extent {
    int64_t first_token;
    const stc_source_file *file; // NULL for the spill
    stc_token_array array;
} stc_stream_extent;

// Zero but for its options is an empty stream.
typedef struct stc_id_stream {
    const stc_dataset_options *options;
    STC_LIST(stc_stream_extent) extents;
    stc_spill spill;
    int64_t tokens;
} stc_id_stream;

// Appends tokens that stay in their file, which must outlive the stream.
STC_MUST_USE stc_status stc_id_stream_refer(stc_id_stream *stream, stc_heap *heap,
                                            const stc_source_file *file, stc_token_array array);

// Appends ids of the options' tokenizer, and overwrites them.
STC_MUST_USE stc_status stc_id_stream_append(stc_id_stream *stream, stc_heap *heap, int32_t *ids,
                                             int64_t count);

void stc_id_stream_clear(stc_id_stream *stream);

// The files that one thread has open, of those that do not stay so. Zero has none.
typedef struct stc_cursor {
    stc_reader files[16];
} stc_cursor;

void stc_cursor_close(stc_cursor *cursor);

// Refuses a token outside the vocabulary. Threads may call it at once, each with its own cursor.
STC_MUST_USE stc_status stc_id_stream_read(const stc_id_stream *stream, stc_cursor *cursor,
                                           int64_t first, int64_t count, int32_t *out_ids);

#endif

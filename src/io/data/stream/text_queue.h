// Pieces of text, from one file or many, that wait to be tokenized together on all threads.
//
// No place is assumed to be safe to cut at. A thread starts its encoder a little before its piece,
// and its ids count only if that left the encoder just as the pieces before really do. Otherwise
// the piece is done again, in order. So the ids are those of one pass, under any tokenizer.
#ifndef STC_IO_DATA_STREAM_TEXT_QUEUE_H
#define STC_IO_DATA_STREAM_TEXT_QUEUE_H

#include "io/data/stream/stream.h"
#include "io/text/buffer.h"

enum { STC_TEXT_PIECE_BYTES = 64 << 10 };

// Whole characters of a file's text.
typedef struct stc_text_piece {
    const stc_source_file *file; // NULL for a lone token
    int32_t token;
    stc_framing framing;
    int64_t offset, size; // in the text
    int64_t line;
    bool is_last;
} stc_text_piece;

// Zero but for the first two is an empty one.
typedef struct stc_text_queue {
    stc_id_stream *stream;
    const stc_open_context *context;
    stc_buffer text; // of the pieces, behind the end of those that are done
    struct stc_text_task *tasks;
    int count;
    stc_encoder *encoder; // as the pieces that are done have left it
} stc_text_queue;

// A file's pieces come in order, one after another. The stream may not get their ids until a flush.
STC_MUST_USE stc_status stc_text_queue_add(stc_text_queue *queue, stc_text_piece piece,
                                           const char *bytes);

// It leaves the queue empty, even if it fails.
STC_MUST_USE stc_status stc_text_queue_flush(stc_text_queue *queue);

void stc_text_queue_clear(stc_text_queue *queue);

#endif

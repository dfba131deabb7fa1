#include "io/data/stream/text_queue.h"

#include "base/integer.h"
#include "base/memory.h"
#include "io/tokenizer/tokenizer.h"

#include <inttypes.h>
#include <string.h>

enum {
    LEAD_IN_BYTES = 512,
    BYTES_FOR_A_THREAD = 8 * STC_TEXT_PIECE_BYTES,
    MOST_BYTES = 32 << 20,
    MOST_PIECES = 2048,
};

typedef struct stc_text_task {
    stc_text_piece piece;
    int64_t start;               // in the queue's text
    stc_encoder *before, *after; // the piece; NULL unless a thread got through it
    stc_tokens tokens;
} task;

static void forget(task *t) {
    stc_encoder_destroy(t->before);
    stc_encoder_destroy(t->after);
    t->before = t->after = NULL;
    stc_tokens_clear(&t->tokens);
}

static stc_status create_encoder(const stc_text_queue *queue, const task *t, stc_encoder **out) {
    return stc_encoder_create(queue->context->options->tokenizer, t->piece.framing, out);
}

static stc_status encode(const stc_text_queue *queue, task *t, stc_encoder *encoder) {
    t->tokens.count = 0;
    STC_TRY(stc_encoder_feed_eagerly(encoder, queue->text.bytes + t->start, t->piece.size,
                                     t->piece.is_last, &t->tokens));
    return stc_check_vocabulary(queue->context->options, t->tokens.ids, t->tokens.count);
}

// ---- On all threads ----

static stc_status lead_in(const stc_text_queue *queue, task *t) {
    const char *end = queue->text.bytes + t->start;
    int64_t size = stc_min(t->piece.offset, LEAD_IN_BYTES);
    while (size && (end[-size] & 0xc0) == 0x80)
        size--;
    stc_encoder_skip(t->after, t->piece.offset - size);
    STC_TRY(stc_encoder_feed_eagerly(t->after, end - size, size, false, &t->tokens));
    STC_TRY(create_encoder(queue, t, &t->before));
    return stc_encoder_copy(t->after, t->before);
}

static stc_status encode_ahead(const stc_text_queue *queue, task *t) {
    STC_TRY(create_encoder(queue, t, &t->after));
    if (t->piece.offset)
        STC_TRY(lead_in(queue, t));
    return encode(queue, t, t->after);
}

// An error may come of starting in the middle. If it is real, the second try meets it too.
static void run_task(void *context, int64_t index, int worker) {
    (void)worker;
    const stc_text_queue *queue = context;
    task *t = &queue->tasks[index];
    stc_status status = t->piece.file ? encode_ahead(queue, t) : STC_OK;
    if (status)
        forget(t);
    stc_status_free(status);
}

// ---- In order ----

// Takes the failure of a piece, and finds the line that fails by itself. The piece may have only
// the end of its first, whose offsets would then mislead.
static stc_status locate_failing_line(const stc_text_queue *queue, const task *t,
                                      stc_status cause) {
    const stc_dataset_options *options = queue->context->options;
    const char *bytes = queue->text.bytes + t->start, *path = t->piece.file->path;
    stc_tokens tokens = {0};
    stc_status found = STC_OK;
    int64_t line = t->piece.line - 1, size = t->piece.size;
    for (int64_t start = 0, length = 0; start < size && !found; start += length, line++) {
        const char *first = bytes + start, *end = memchr(first, '\n', (size_t)(size - start));
        length = end ? end + 1 - first : size - start;
        tokens.count = 0;
        found = stc_tokenizer_encode(options->tokenizer, first, length, STC_BARE, &tokens);
        if (!found)
            found = stc_check_vocabulary(options, tokens.ids, tokens.count);
    }
    stc_tokens_clear(&tokens);
    if (!found)
        return stc_status_wrap(cause, "%s, from line %" PRId64 " on", path, t->piece.line);
    bool is_partial = line == t->piece.line && t->piece.offset && bytes[-1] != '\n';
    stc_status_free(is_partial ? found : cause);
    return stc_status_wrap(is_partial ? cause : found, "%s, line %" PRId64, path, line);
}

// Gives the task its true ids, and leaves the queue's encoder behind its piece.
static stc_status confirm(stc_text_queue *queue, task *t) {
    bool is_right = t->after && (!t->piece.offset || stc_encoder_equal(queue->encoder, t->before));
    if (is_right || !t->piece.offset) {
        stc_encoder_destroy(queue->encoder);
        queue->encoder = t->after;
        t->after = NULL;
    }
    if (is_right)
        return STC_OK;
    if (!t->piece.offset)
        STC_TRY(create_encoder(queue, t, &queue->encoder));
    stc_status status = encode(queue, t, queue->encoder);
    return status ? locate_failing_line(queue, t, status) : STC_OK;
}

static stc_status store(stc_text_queue *queue, task *t) {
    stc_heap *heap = queue->context->heap;
    if (!t->piece.file)
        return stc_id_stream_append(queue->stream, heap, &t->piece.token, 1);
    STC_TRY(confirm(queue, t));
    return stc_id_stream_append(queue->stream, heap, t->tokens.ids, t->tokens.count);
}

stc_status stc_text_queue_flush(stc_text_queue *queue) {
    if (queue->count > 1 && stc_pool_workers(queue->context->pool) > 1)
        stc_pool_run(queue->context->pool, queue->count, run_task, queue);
    stc_status status = STC_OK;
    for (int index = 0; index < queue->count; index++) {
        if (!status)
            status = store(queue, &queue->tasks[index]);
        forget(&queue->tasks[index]);
    }
    queue->count = 0;
    if (queue->text.size > LEAD_IN_BYTES)
        stc_buffer_drop_front(&queue->text, queue->text.size - LEAD_IN_BYTES);
    return status;
}

stc_status stc_text_queue_add(stc_text_queue *queue, stc_text_piece piece, const char *bytes) {
    if (!queue->tasks)
        queue->tasks = stc_allocate(MOST_PIECES, sizeof(task));
    if (!queue->tasks)
        return stc_out_of_memory();
    int64_t start = queue->text.size, threads = stc_pool_workers(queue->context->pool);
    STC_TRY(stc_buffer_append(&queue->text, bytes, piece.size));
    queue->tasks[queue->count++] = (task){.piece = piece, .start = start};
    bool is_full = queue->count == MOST_PIECES ||
                   queue->text.size >= stc_min(threads * BYTES_FOR_A_THREAD, MOST_BYTES);
    return is_full ? stc_text_queue_flush(queue) : STC_OK;
}

void stc_text_queue_clear(stc_text_queue *queue) {
    stc_encoder_destroy(queue->encoder);
    stc_free(queue->tasks);
    stc_buffer_clear(&queue->text);
    *queue = (stc_text_queue){0};
}

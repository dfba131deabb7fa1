#include "io/data/stream/vocabulary_check.h"

#include <stagecoach/machine.h>

#include "base/integer.h"
#include "base/memory.h"
#include "io/data/shuffle.h"

#include <stdatomic.h>

enum { BLOCK_TOKENS = 1 << 17, CERTAIN_BLOCKS = 1 << 9 };

static const double allowed_seconds = 1;

typedef struct checker {
    int32_t ids[BLOCK_TOKENS];
    int64_t checked_tokens;
    stc_status status; // of the earliest block that it found bad
    int64_t bad_block;
} checker;

typedef struct vocabulary_check {
    const stc_id_stream *stream;
    int64_t blocks;
    double deadline;
    _Atomic int64_t turns;
    checker *checkers;
} vocabulary_check;

static int64_t block_of_turn(const vocabulary_check *all, int64_t turn) {
    if (turn < 2)
        return turn ? all->blocks - 1 : 0;
    return 1 + stc_shuffle(0, all->blocks - 2, turn - 2);
}

// It goes on after a bad block, so that the message names the first bad token of all.
static void check_blocks(void *context, int64_t task, int worker) {
    (void)worker;
    vocabulary_check *all = context;
    checker *self = &all->checkers[task];
    stc_cursor cursor = {0};
    for (int64_t turn; (turn = atomic_fetch_add(&all->turns, 1)) < all->blocks;) {
        if (turn >= CERTAIN_BLOCKS && stc_clock_seconds() > all->deadline)
            break;
        int64_t block = block_of_turn(all, turn);
        if (self->status && block > self->bad_block)
            continue;
        int64_t count = stc_min(BLOCK_TOKENS, all->stream->tokens - block * BLOCK_TOKENS);
        stc_status status =
            stc_id_stream_read(all->stream, &cursor, block * BLOCK_TOKENS, count, self->ids);
        self->checked_tokens += count;
        if (status) {
            stc_status_free(self->status);
            self->status = status;
            self->bad_block = block;
        }
    }
    stc_cursor_close(&cursor);
}

static bool could_hold_a_bad_token(const stc_id_stream *stream) {
    for (int index = 0; index < stream->extents.count; index++) {
        const stc_stream_extent *each = &stream->extents.items[index];
        if (each->file && INT64_C(1) << 8 * each->array.width > stream->options->vocabulary)
            return true;
    }
    return false;
}

stc_status stc_check_stream_vocabulary(const stc_id_stream *stream, stc_pool *pool,
                                       int64_t *out_unchecked_tokens) {
    *out_unchecked_tokens = 0;
    if (!could_hold_a_bad_token(stream))
        return STC_OK;
    vocabulary_check all = {.stream = stream,
                            .blocks = stc_divide_up(stream->tokens, BLOCK_TOKENS),
                            .deadline = stc_clock_seconds() + allowed_seconds};
    int64_t count = stc_min(stc_pool_workers(pool), all.blocks);
    all.checkers = stc_allocate(count, sizeof(checker));
    if (!all.checkers)
        return stc_out_of_memory();
    stc_pool_run(pool, count, check_blocks, &all);

    *out_unchecked_tokens = stream->tokens;
    const checker *earliest = all.checkers;
    for (const checker *each = all.checkers; each < all.checkers + count; each++) {
        *out_unchecked_tokens -= each->checked_tokens;
        if (each->status && (!earliest->status || each->bad_block < earliest->bad_block))
            earliest = each;
    }
    stc_status status = stc_status_copy(earliest->status);
    for (int64_t index = 0; index < count; index++)
        stc_status_free(all.checkers[index].status);
    stc_free(all.checkers);
    return status;
}

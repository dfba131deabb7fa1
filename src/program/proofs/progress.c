#include "program/proofs/proofs.h"

typedef struct post {
    const stc_instruction *stored;
    stc_instruction_place where;
    int64_t bytes;
} post;

// A rank under the strictest transport. Its queue is posts `completed` to `posted` - 1. Each of
// those has a handle of its own, as has been proved, so a ring with a place for each holds them.
typedef struct walker {
    stc_cursor next;
    bool finished;
    int handles;
    post *ring;
    int *latest; // by handle: the post that has it
    int posted;
    int completed;
} walker;

static const post *queue_head(const walker *w) {
    return w->completed < w->posted ? &w->ring[w->completed % w->handles] : NULL;
}

// Runs a rank up to a wait for a transfer that is not complete.
static stc_status walk(walker *w, int rank, int ranks, bool *moved) {
    for (; !w->finished; w->finished = !stc_next_instruction(&w->next), *moved = true) {
        const stc_instruction *instruction = stc_stored_instruction(&w->next);
        if (instruction->opcode == STC_DO_WAIT && w->latest[instruction->handle] >= w->completed)
            break;
        if (!stc_is_post(instruction->opcode))
            continue;
        if (instruction->peer < 0 || instruction->peer >= ranks || instruction->peer == rank)
            return stc_refuse_program(rank, stc_place_of(&w->next),
                                      "posts a transfer to no other rank");
        w->latest[instruction->handle] = w->posted;
        w->ring[w->posted++ % w->handles] =
            (post){instruction, stc_place_of(&w->next), stc_stored_argument(&w->next, 0)->bytes};
    }
    return STC_OK;
}

// Completes transfers while the head of the rank's queue is also at the head of its peer's.
static stc_status complete(walker *walkers, int rank, bool *moved) {
    walker *w = &walkers[rank];
    for (const post *own; (own = queue_head(w)); *moved = true) {
        walker *peer = &walkers[own->stored->peer];
        const post *other = queue_head(peer);
        if (!other || other->stored->peer != rank || other->stored->opcode == own->stored->opcode)
            break;
        if (other->stored->subject != own->stored->subject ||
            other->where.micro_batch != own->where.micro_batch || other->bytes != own->bytes)
            return stc_refuse_program(rank, own->where, "meets a transfer of something else");
        if (other->stored->condition != own->stored->condition)
            return stc_refuse_program(rank, own->where,
                                      "meets a transfer that has another condition");
        w->completed++;
        peer->completed++;
    }
    return STC_OK;
}

stc_status stc_verify_progress(const stc_program *program, stc_heap *heap) {
    walker *walkers = STC_NEW(heap, walker, program->rank_count);
    for (int rank = 0; walkers && rank < program->rank_count; rank++) {
        int handles = program->ranks[rank].needs.transfers;
        walkers[rank] = (walker){.next = stc_cursor_of(program, rank),
                                 .handles = handles,
                                 .ring = STC_NEW(heap, post, handles),
                                 .latest = STC_NEW(heap, int, handles)};
        walkers[rank].finished = !stc_next_instruction(&walkers[rank].next);
    }
    if (!walkers || heap->failed)
        return stc_out_of_memory();
    for (bool moved = true; moved;) {
        moved = false;
        for (int rank = 0; rank < program->rank_count; rank++) {
            STC_TRY(walk(&walkers[rank], rank, program->rank_count, &moved));
            STC_TRY(complete(walkers, rank, &moved));
        }
    }
    for (int rank = 0; rank < program->rank_count; rank++)
        if (!walkers[rank].finished)
            return stc_refuse_program(rank, stc_place_of(&walkers[rank].next),
                                      "waits for ever: a deadlock");
    return STC_OK;
}

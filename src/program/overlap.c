#include "program/overlap.h"

static bool conflict(const stc_rank_program *own, const stc_instruction *a,
                     const stc_instruction *b) {
    for (int i = 0; i < a->argument_count; i++)
        for (int j = 0; j < b->argument_count; j++)
            if (stc_slices_conflict(&own->arguments.items[a->first_argument + i],
                                    &own->arguments.items[b->first_argument + j]))
                return true;
    return false;
}

// Lists the instructions by their present numbers, with each copy moved up.
static void hoist(const stc_rank_program *own, int *out_order) {
    const stc_instruction *instructions = own->instructions.items;
    for (int next = 0; next < own->instructions.count; next++) {
        int at = next;
        for (;
             instructions[next].opcode == STC_DO_COPY && at > 0 && at > next - STC_OVERLAP_SLACK &&
             !conflict(own, &instructions[next], &instructions[out_order[at - 1]]);
             at--)
            out_order[at] = out_order[at - 1];
        out_order[at] = next;
    }
}

typedef struct rewriter {
    stc_rank_program *own;
    stc_instruction *written;
    int count;
    int *in_flight; // the async copies that have no WAIT_COPY yet, oldest first
    int in_flight_count;
} rewriter;

// Waits for what must be complete before `next`, or with NULL, all. A copy that has been under way
// for long is waited for too, which keeps the list short.
static void wait_before(rewriter *r, const stc_instruction *next) {
    int kept = 0;
    for (int i = 0; i < r->in_flight_count; i++) {
        stc_instruction wait = r->written[r->in_flight[i]];
        wait.opcode = STC_DO_WAIT_COPY;
        wait.opener = r->in_flight[i];
        if (!next || conflict(r->own, &wait, next) ||
            r->count - wait.opener > 8 * STC_OVERLAP_SLACK)
            r->written[r->count++] = wait;
        else
            r->in_flight[kept++] = wait.opener;
    }
    r->in_flight_count = kept;
}

stc_status stc_overlap_copies(stc_rank_program *own, stc_heap *program_heap, stc_heap *scratch) {
    int count = own->instructions.count, copies = 0;
    for (int at = 0; at < count; at++)
        copies += own->instructions.items[at].opcode == STC_DO_COPY;
    if (!copies)
        return STC_OK;
    int *order = STC_NEW(scratch, int, count);
    int *renumbered = STC_NEW(scratch, int, count);
    rewriter r = {.own = own,
                  .written = STC_NEW(program_heap, stc_instruction, (int64_t)count + copies),
                  .in_flight = STC_NEW(scratch, int, copies)};
    if (!order || !renumbered || !r.written || !r.in_flight)
        return stc_out_of_memory();

    hoist(own, order);
    for (int at = 0; at < count; at++) {
        stc_instruction next = own->instructions.items[order[at]];
        wait_before(&r, &next);
        if (next.opcode == STC_DO_WAIT || next.opcode == STC_DO_FINISH)
            next.opener = renumbered[next.opener];
        if (next.opcode == STC_DO_COPY) {
            next.opcode = STC_DO_ASYNC_COPY;
            next.transfer = own->needs.async_copies++;
            r.in_flight[r.in_flight_count++] = r.count;
        }
        renumbered[order[at]] = r.count;
        r.written[r.count++] = next;
    }
    wait_before(&r, NULL);
    own->instructions.items = r.written;
    own->instructions.count = own->instructions.capacity = r.count;
    return STC_OK;
}

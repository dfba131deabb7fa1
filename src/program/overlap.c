#include "program/overlap.h"

#include "base/integer.h"
#include "program/cursor.h"

#include <string.h>

// A copy that has been under way for longer is waited for, which keeps the list of them short.
enum { LONGEST_COPY = 8 * STC_OVERLAP_SLACK };

typedef struct copy {
    stc_instruction instruction;
    stc_buffer_slice slices[2];
    int began;
} copy;

typedef struct rewriter {
    stc_assembler written;
    stc_needs *needs;
    stc_cursor held[STC_OVERLAP_SLACK + 1]; // the last few, which a copy may still pass
    int held_count;
    copy in_flight[LONGEST_COPY + 2]; // oldest first
    int in_flight_count;
    bool handle_is_taken[LONGEST_COPY + 2];
} rewriter;

static copy copy_at(const stc_cursor *at) {
    return (copy){.instruction = stc_instruction_at(at),
                  .slices = {stc_argument_at(at, 0), stc_argument_at(at, 1)}};
}

static bool conflict(const copy *c, const stc_cursor *at) {
    for (int i = 0; i < stc_stored_instruction(at)->argument_count; i++) {
        const stc_buffer_slice *stored = stc_stored_argument(at, i);
        if (stored->space != c->slices[0].space && stored->space != c->slices[1].space)
            continue;
        stc_buffer_slice slice = stc_argument_at(at, i);
        if (stc_slices_conflict(&c->slices[0], &slice) ||
            stc_slices_conflict(&c->slices[1], &slice))
            return true;
    }
    return false;
}

static void write_copy(rewriter *r, copy *c, stc_opcode opcode) {
    c->instruction.opcode = opcode;
    r->handle_is_taken[c->instruction.handle] = opcode == STC_DO_ASYNC_COPY;
    stc_assembler_add_argument(&r->written, &c->slices[0]);
    stc_assembler_add_argument(&r->written, &c->slices[1]);
    stc_assembler_add(&r->written, &c->instruction);
}

// Waits for what must be complete before `next`, or with NULL, all.
static void wait_before(rewriter *r, const stc_cursor *next) {
    int kept = 0;
    for (int i = 0; i < r->in_flight_count; i++) {
        copy *c = &r->in_flight[i];
        if (!next || r->written.length - c->began > LONGEST_COPY || conflict(c, next))
            write_copy(r, c, STC_DO_WAIT_COPY);
        else if (kept++ < i)
            r->in_flight[kept - 1] = *c;
    }
    r->in_flight_count = kept;
}

static void start_copy(rewriter *r, const stc_cursor *at) {
    copy *c = &r->in_flight[r->in_flight_count++];
    *c = copy_at(at);
    c->began = r->written.length;
    for (c->instruction.handle = 0; r->handle_is_taken[c->instruction.handle];)
        c->instruction.handle++;
    r->needs->async_copies = (int)stc_max(r->needs->async_copies, c->instruction.handle + 1);
    write_copy(r, c, STC_DO_ASYNC_COPY);
}

static void write_oldest(rewriter *r) {
    const stc_cursor *at = &r->held[0];
    stc_instruction instruction = stc_instruction_at(at);
    wait_before(r, at);
    if (instruction.opcode == STC_DO_COPY) {
        start_copy(r, at);
    } else {
        for (int i = 0; i < instruction.argument_count; i++) {
            stc_buffer_slice slice = stc_argument_at(at, i);
            stc_assembler_add_argument(&r->written, &slice);
        }
        stc_assembler_add(&r->written, &instruction);
    }
    memmove(&r->held[0], &r->held[1], (size_t)--r->held_count * sizeof *r->held);
}

// A copy moves up, past what it does not conflict with.
static void hold(rewriter *r, const stc_cursor *next) {
    int at = r->held_count++;
    if (stc_stored_instruction(next)->opcode == STC_DO_COPY)
        for (copy c = copy_at(next); at > 0 && !conflict(&c, &r->held[at - 1]); at--)
            r->held[at] = r->held[at - 1];
    r->held[at] = *next;
}

static bool has_copies(const stc_listing *listing) {
    for (stc_cursor at = {.listing = listing}; stc_next_instruction(&at);)
        if (stc_stored_instruction(&at)->opcode == STC_DO_COPY)
            return true;
    return false;
}

stc_status stc_overlap_copies(stc_assembler *assembler, stc_needs *needs) {
    if (!has_copies(&assembler->listing))
        return STC_OK;
    rewriter r = {.written = {.meter = assembler->meter}, .needs = needs};
    for (stc_cursor at = {.listing = &assembler->listing};
         !r.written.heap.failed && stc_next_instruction(&at);) {
        hold(&r, &at);
        if (r.held_count > STC_OVERLAP_SLACK)
            write_oldest(&r);
    }
    while (!r.written.heap.failed && r.held_count)
        write_oldest(&r);
    wait_before(&r, NULL);
    int64_t replaced_bytes = stc_assembler_bytes(assembler);
    stc_assembler_clear(assembler);
    *assembler = r.written;
    STC_TRY(stc_assembler_close(assembler));
    return stc_assembler_measure(assembler, replaced_bytes);
}

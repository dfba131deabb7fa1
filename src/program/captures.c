#include "program/captures.h"

#include <stagecoach/random.h>

#include "base/integer.h"
#include "program/cursor.h"

#include <stdlib.h>

// Each of the first three takes in the one before, so sorting by them in turn nests their groups.
typedef enum similarity {
    SAME_EXECUTABLE, // and phase, or half
    SAME_KERNELS,    // they run the same of its steps, in the same way
    SAME_ARGUMENTS,  // one capture serves them
    SAME_INSTRUCTION,
    SIMILARITIES,
} similarity;

typedef struct use {
    uint64_t keys[SIMILARITIES];
} use;

// The executables of a long program are taken in parts, so that few uses are held at a time.
enum { USES_IN_A_PART = 1 << 12, MOST_PARTS = 31 };

static use use_at(const stc_cursor *at) {
    const stc_instruction *instruction = stc_stored_instruction(at);
    uint64_t phase = instruction->opcode == STC_DO_RUN ? instruction->phase : 0;
    uint64_t kernels = 4U * instruction->checkpointing + instruction->recomputing, arguments = 0;
    for (int i = 0; i < instruction->argument_count; i++) {
        const stc_buffer_slice *slice = stc_stored_argument(at, i);
        kernels = stc_random_derive(kernels, slice->uninitialized);
        arguments = stc_random_derive(stc_random_derive(arguments, slice->space),
                                      (uint64_t)stc_offset_at(at, slice));
    }
    uint64_t executable = (uint64_t)instruction->subject << 16 | instruction->opcode << 8 | phase;
    return (use){{executable, kernels, arguments, (uint64_t)stc_position_of(at)}};
}

static int compare_uses(const void *left, const void *right) {
    const uint64_t *a = ((const use *)left)->keys, *b = ((const use *)right)->keys;
    for (int i = 0; i < SIMILARITIES; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

// The end of the group that starts at `first`.
static const use *end_of_group(const use *first, const use *end, similarity level) {
    const use *next = first;
    for (; next < end; next++)
        for (similarity i = 0; i <= level; i++)
            if (next->keys[i] != first->keys[i])
                return next;
    return next;
}

static void set_launching(uint8_t *launching, const use *first, const use *end, stc_launching how) {
    for (; first < end; first++)
        launching[first->keys[SAME_INSTRUCTION]] = (uint8_t)how;
}

// A tie goes to the earliest, which leaves the steady part of a schedule alike.
static void choose_for_executable(uint8_t *launching, const use *first, const use *end) {
    const use *best = first, *best_end = first;
    for (const use *u = first, *next; u < end; u = next) {
        next = end_of_group(u, end, SAME_ARGUMENTS);
        bool earlier = u->keys[SAME_INSTRUCTION] < best->keys[SAME_INSTRUCTION];
        if (next - u + earlier > best_end - best) {
            best = u;
            best_end = next;
        }
    }
    set_launching(launching, first, end, STC_LAUNCH_AGAIN);
    for (const use *u = first; u < end; u = end_of_group(u, end, SAME_KERNELS))
        if (u->keys[SAME_KERNELS] != best->keys[SAME_KERNELS])
            set_launching(launching, u, u + 1, STC_LAUNCH_FIRST);
    set_launching(launching, best, best_end, STC_REPLAY);
}

typedef struct chooser {
    stc_heap heap;
    stc_program *program;
    stc_rank_program *own;
    stc_cursor start;
    STC_LIST(use) uses;
    uint8_t *launching; // by instruction
} chooser;

static void choose_for_part(chooser *c, int part, int parts) {
    c->uses.count = 0;
    for (stc_cursor at = c->start; stc_next_instruction(&at);) {
        const stc_instruction *instruction = stc_stored_instruction(&at);
        if (stc_runs_executable(instruction->opcode) && instruction->subject % parts == part)
            STC_PUSH(&c->heap, &c->uses, use_at(&at));
    }
    if (!c->uses.count)
        return;
    qsort(c->uses.items, (size_t)c->uses.count, sizeof(use), compare_uses);
    for (const use *first = c->uses.items, *end = first + c->uses.count, *next; first < end;
         first = next) {
        next = end_of_group(first, end, SAME_EXECUTABLE);
        choose_for_executable(c->launching, first, next);
        uint64_t key = first->keys[SAME_EXECUTABLE];
        STC_PUSH(&c->program->heap, &c->own->captured,
                 (stc_captured){.opcode = (stc_opcode)(key >> 8 & 0xff),
                                .subject = (int)(key >> 16),
                                .phase = (stc_phase)(key & 0xff)});
    }
}

stc_status stc_choose_captures(stc_assembler *assembler, stc_program *program, int rank) {
    chooser c = {.program = program,
                 .own = &program->ranks[rank],
                 .start = {.listing = &assembler->listing, .data_order = program->data_order}};
    c.launching = STC_NEW(&c.heap, uint8_t, assembler->length);
    int parts = (int)stc_min(1 + assembler->length / USES_IN_A_PART, MOST_PARTS);
    for (int part = 0; c.launching && part < parts; part++)
        choose_for_part(&c, part, parts);
    for (stc_cursor at = c.start; c.launching && stc_next_section(&at);) {
        stc_section section = *at.section;
        section.launching = stc_assembler_share(assembler, c.launching + stc_position_of(&at),
                                                (size_t)section.instruction_count);
        stc_assembler_replace(assembler, at.next_section - 1, &section);
    }
    bool failed = c.heap.failed || assembler->heap.failed || program->heap.failed;
    int64_t bytes = stc_heap_bytes(&c.heap);
    stc_heap_clear(&c.heap);
    return failed ? stc_out_of_memory() : stc_assembler_measure(assembler, bytes);
}

void stc_count_program_captures(const stc_rank_program *own, const stc_auxiliaries *auxiliaries,
                                const stc_compiled_model *const *compiled_models,
                                int compiled_count, stc_captures *captures) {
    for (int c = 0; c < own->captured.count; c++) {
        const stc_captured *captured = &own->captured.items[c];
        if (captured->opcode != STC_DO_RUN)
            stc_count_captures(stc_auxiliary_find(auxiliaries, captured->subject),
                               STC_PHASE_FORWARD, stc_half_of(captured->opcode), captures);
        for (int i = 0; captured->opcode == STC_DO_RUN && i < compiled_count; i++)
            stc_count_captures(&compiled_models[i]->executables[captured->subject], captured->phase,
                               STC_WHOLE, captures);
    }
}

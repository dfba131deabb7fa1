#include "program/captures.h"

#include <stagecoach/random.h>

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

static use use_at(const stc_rank_program *own, int at) {
    const stc_instruction *instruction = &own->instructions.items[at];
    uint64_t phase = instruction->opcode == STC_DO_RUN ? instruction->phase : 0;
    uint64_t kernels = 2U * instruction->checkpointing + instruction->recomputing, arguments = 0;
    for (int i = 0; i < instruction->argument_count; i++) {
        const stc_buffer_slice *slice = &own->arguments.items[instruction->first_argument + i];
        kernels = stc_random_derive(kernels, slice->uninitialized);
        arguments =
            stc_random_derive(stc_random_derive(arguments, slice->space), (uint64_t)slice->offset);
    }
    uint64_t executable = (uint64_t)instruction->subject << 16 | instruction->opcode << 8 | phase;
    return (use){{executable, kernels, arguments, (uint64_t)at}};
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

static void set_launching(stc_rank_program *own, const use *first, const use *end,
                          stc_launching how) {
    for (; first < end; first++)
        own->instructions.items[first->keys[SAME_INSTRUCTION]].launching = how;
}

// Gives the first of the instructions that replay.
static int choose_for_executable(stc_rank_program *own, const use *first, const use *end) {
    const use *best = first, *best_end = first;
    for (const use *u = first, *next; u < end; u = next) {
        next = end_of_group(u, end, SAME_ARGUMENTS);
        if (next - u > best_end - best) {
            best = u;
            best_end = next;
        }
    }
    set_launching(own, first, end, STC_LAUNCH_AGAIN);
    for (const use *u = first; u < end; u = end_of_group(u, end, SAME_KERNELS))
        if (u->keys[SAME_KERNELS] != best->keys[SAME_KERNELS])
            set_launching(own, u, u + 1, STC_LAUNCH_FIRST);
    set_launching(own, best, best_end, STC_REPLAY);
    return (int)best->keys[SAME_INSTRUCTION];
}

stc_status stc_choose_captures(stc_rank_program *own, stc_heap *heap, stc_heap *scratch) {
    use *uses = STC_NEW(scratch, use, own->instructions.count), *end = uses;
    if (!uses)
        return stc_out_of_memory();
    for (int at = 0; at < own->instructions.count; at++)
        if (stc_runs_executable(own->instructions.items[at].opcode))
            *end++ = use_at(own, at);
    qsort(uses, (size_t)(end - uses), sizeof *uses, compare_uses);
    for (const use *first = uses, *next; first < end; first = next) {
        next = end_of_group(first, end, SAME_EXECUTABLE);
        int captured = choose_for_executable(own, first, next);
        STC_PUSH(heap, &own->captured, captured);
    }
    return stc_heap_status(heap);
}

void stc_count_program_captures(const stc_rank_program *own, const stc_auxiliaries *auxiliaries,
                                const stc_compiled_model *const *compiled_models,
                                int compiled_count, stc_captures *captures) {
    for (int c = 0; c < own->captured.count; c++) {
        const stc_instruction *instruction = &own->instructions.items[own->captured.items[c]];
        if (instruction->opcode != STC_DO_RUN)
            stc_count_captures(stc_auxiliary_find(auxiliaries, instruction->subject),
                               STC_PHASE_FORWARD, stc_half_of(instruction->opcode), captures);
        for (int i = 0; instruction->opcode == STC_DO_RUN && i < compiled_count; i++)
            stc_count_captures(&compiled_models[i]->executables[instruction->subject],
                               instruction->phase, STC_WHOLE, captures);
    }
}

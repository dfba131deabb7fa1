// Reads a rank's instructions in the order in which they run. The verifier and the executor both
// read through it, so what is proved is what runs.
//
//     for (stc_cursor at = stc_cursor_of(program, rank); stc_next_instruction(&at);)
#ifndef STC_PROGRAM_CURSOR_H
#define STC_PROGRAM_CURSOR_H

#include "program/program.h"

// With the first two fields filled in, it stands before the first instruction. A copy keeps its
// place.
typedef struct stc_cursor {
    const stc_listing *listing;
    const int *data_order; // with NULL, strides are not applied

    const stc_section *section;
    stc_section_origin origin;
    int next_section;
    int repeats; // of the loop, so far
    int before;  // the instructions of earlier sections
    int index;   // in this one
} stc_cursor;

static inline stc_cursor stc_cursor_of(const stc_program *program, int rank) {
    return (stc_cursor){.listing = &program->ranks[rank].listing,
                        .data_order = program->data_order};
}

// Each moves on, and gives false at the end. A section is entered at its first instruction.
bool stc_next_section(stc_cursor *at);

static inline bool stc_next_instruction(stc_cursor *at) {
    if (!at->section || at->index + 1 == at->section->instruction_count)
        return stc_next_section(at);
    at->index++;
    return true;
}

// How many instructions come before this one.
static inline int stc_position_of(const stc_cursor *at) {
    return at->before + at->index;
}

// The instruction and its arguments as they are stored, for what is the same each time that they
// run: all but the micro-batch, the spans, the offset and the allocation.
static inline const stc_instruction *stc_stored_instruction(const stc_cursor *at) {
    return &at->section->instructions[at->index];
}

static inline const stc_buffer_slice *stc_stored_argument(const stc_cursor *at, int i) {
    return &at->section->arguments[stc_stored_instruction(at)->first_argument + i];
}

static inline int stc_micro_batch_number(const stc_cursor *at) {
    const stc_instruction *stored = stc_stored_instruction(at);
    return stored->micro_batch + (stored->stage < 0 ? 0 : (int)at->origin.micro_batch);
}

static inline int stc_span_number(const stc_cursor *at) {
    int span = stc_stored_instruction(at)->span;
    return span < 0 ? span : span + (int)at->origin.span;
}

static inline int stc_collective_span_number(const stc_cursor *at) {
    const stc_instruction *stored = stc_stored_instruction(at);
    return stored->collective_span + (stored->collectives ? (int)at->origin.span : 0);
}

static inline int64_t stc_offset_at(const stc_cursor *at, const stc_buffer_slice *stored) {
    if (stored->allocation)
        return stored->offset + at->section->addresses[stored->allocation - 1];
    if (stored->stride && at->data_order)
        return stored->offset + stored->stride * at->data_order[stc_micro_batch_number(at)];
    return stored->offset + (stored->space == STC_SPACE_STAGING ? at->origin.staging : 0);
}

// The instruction and its arguments as they run this time.
static inline stc_instruction stc_instruction_at(const stc_cursor *at) {
    stc_instruction instruction = *stc_stored_instruction(at);
    instruction.micro_batch = stc_micro_batch_number(at);
    instruction.span = stc_span_number(at);
    instruction.collective_span = stc_collective_span_number(at);
    return instruction;
}

static inline stc_buffer_slice stc_argument_at(const stc_cursor *at, int i) {
    const stc_buffer_slice *stored = stc_stored_argument(at, i);
    stc_buffer_slice slice = *stored;
    slice.offset = stc_offset_at(at, stored);
    if (stored->allocation)
        slice.allocation =
            (int)at->origin.allocation + at->section->allocations[stored->allocation - 1];
    return slice;
}

static inline stc_launching stc_launching_at(const stc_cursor *at) {
    return at->section->launching ? (stc_launching)at->section->launching[at->index]
                                  : STC_LAUNCH_AGAIN;
}

#endif

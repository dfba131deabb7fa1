// A program is a list of instructions for each rank, with every argument at a fixed address. It is
// a pure function of shapes and options, so it can be made and checked without a device.
//
// A rank has a compute stream, and a queue of transfers beside it. SEND and RECEIVE join the queue
// after all the compute before them, and WAIT holds back the compute after it. Nothing else orders
// the two. A collective is in flight in the same way, from its START to its FINISH, and so is an
// accelerator's copy, from its ASYNC_COPY to its WAIT_COPY.
//
// A program's ranks are those of the pipeline. All the dp, cp and tp ranks of one run the same
// instructions. A layer's collectives are part of its RUN, and end within it.
//
// The list never exists in full. It is stored as sections, which share all that they have in
// common, and the sections of a steady schedule as a loop. A cursor reads it.
#ifndef STC_PROGRAM_PROGRAM_H
#define STC_PROGRAM_PROGRAM_H

#include <stagecoach/timeline.h>

#include "device/executable.h"

// A rank's memory is one allocation for each of these.
typedef enum stc_space {
    STC_SPACE_WEIGHTS,
    STC_SPACE_GRADIENTS,
    STC_SPACE_UNREDUCED, // whole gradients that only a backward without synchronization needs
    STC_SPACE_OPTIMIZER_STATES,
    STC_SPACE_PREPACKED,
    STC_SPACE_ACTIVATIONS,    // nothing here outlives a program, so all programs share it
    STC_SPACE_SCALARS,        // a pass's: copied from the host before it runs, and back after
    STC_SPACE_UPDATE_SCALARS, // likewise
    STC_SPACE_WORKSPACE,
    // Host memory, which only copies touch.
    STC_SPACE_OFFLOADED,
    STC_SPACE_OFFLOADED_ACTIVATIONS,
    STC_SPACE_STAGING, // each of an accelerator's H2D and D2H copies has a place of its own here
    STC_SPACE_COUNT,
} stc_space;

static inline bool stc_space_is_host(stc_space space) {
    return space >= STC_SPACE_OFFLOADED;
}

// What a rank must have before it can run a program.
typedef struct stc_needs {
    int64_t bytes[STC_SPACE_COUNT];
    int transfers;    // in flight at once
    int async_copies; // likewise
    int spans;
    int arguments;
} stc_needs;

// Raises `needs` to cover `other`.
void stc_needs_cover(stc_needs *needs, const stc_needs *other);

// The bytes in host memory, or else those on the device.
int64_t stc_needs_bytes(const stc_needs *needs, bool host);

// A range of a rank's memory, and how an instruction that has it as an argument uses it.
typedef struct stc_buffer_slice {
    int64_t offset;
    int64_t bytes;
    int64_t stride; // it moves by this much for each micro-batch before its own in the data
    int64_t allocation_bytes;
    int64_t prepacked_offset;
    stc_space space;
    int allocation; // among activations: the one that it is all or part of, from 1; 0 for scratch
    int argument;   // its index among an executable's
    bool writes;
    bool uninitialized; // it is an accumulator that holds nothing yet, and is stored to
    bool prepacked;     // it is a weight that also has a prepacked form
    bool best_fit;      // its allocation may take the place of a larger one
} stc_buffer_slice;

// `count` elements of a slice, from `first` on.
stc_buffer_slice stc_slice_elements(stc_buffer_slice slice, stc_dtype dtype, int64_t first,
                                    int64_t count);

// Whether two slices overlap, and one is written.
static inline bool stc_slices_conflict(const stc_buffer_slice *a, const stc_buffer_slice *b) {
    return (a->writes || b->writes) && a->space == b->space && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}

typedef enum stc_opcode {
    STC_DO_RUN,        // a phase of a layer
    STC_DO_CALL,       // an auxiliary
    STC_DO_START,      // its first half
    STC_DO_FINISH,     // and its second
    STC_DO_H2D,        // copy a micro-batch's tensor in, by way of any second argument
    STC_DO_D2H,        // copy a result out, likewise
    STC_DO_PREPACK,    // prepack a weight
    STC_DO_CLEAR,      // store zeros
    STC_DO_COPY,       // the first argument to the second
    STC_DO_ASYNC_COPY, // begin such a copy beside the compute
    STC_DO_WAIT_COPY,  // wait for it
    STC_DO_SEND,       // post a transfer
    STC_DO_RECEIVE,    // likewise
    STC_DO_WAIT,       // for a transfer
    STC_DO_BEGIN,      // a span of the timeline
    STC_DO_END,
} stc_opcode;

typedef enum stc_condition {
    STC_ALWAYS,
    STC_IF_ROWS,        // the micro-batch is not one of the empty ones that fill the last round
    STC_IF_EMPTY,       // it is one of those
    STC_IF_ROUND,       // some replica has rows for it; for replicas that run in step
    STC_IF_EMPTY_ROUND, // none has
    STC_IF_STALE,       // the weights have changed since the last pass
    STC_IF_WRITTEN,     // likewise, but not by an update, which leaves frozen ones alone
} stc_condition;

// What the timeline says of a span, beyond what its instruction does. See stc_span.
typedef struct stc_span_label {
    stc_span_kind kind;
    stc_span_kind during;
    int unit;
    int layer;
    int last_layer;
} stc_span_label;

typedef struct stc_instruction {
    stc_opcode opcode;
    stc_condition condition;
    int stage;       // -1 outside a pass
    int micro_batch; // as the schedule numbers it; -1 outside a pass

    // RUN: the layer. CALL, START and FINISH: the auxiliary. H2D, D2H and transfers: the buffer,
    // or -1 outside a pass. PREPACK: the parameter's id.
    int subject;
    stc_phase phase;
    bool checkpointing;
    uint8_t recomputing; // an stc_rerun
    bool hooked;         // it ends the layer's forward or backward
    bool in_update;

    int peer;
    // Of what is in flight, and of the WAIT, FINISH or WAIT_COPY that closes it. Transfers,
    // collectives and copies each count from 0, and a number is used again once it is closed.
    int handle;

    int span; // of BEGIN, END, a transfer, a START, a FINISH or a RUN; -1 for none
    stc_span_label label;

    uint16_t collective_axes; // a mask: those along which its executable communicates
    uint16_t collectives;     // a RUN has spans for so many, from `collective_span` on
    int collective_span;

    int first_argument;
    int argument_count;
} stc_instruction;

// What an instruction starts from that belongs to no action of the schedule.
extern const stc_instruction stc_outside_actions;

// Whether it runs an executable, and how much of a phase of that.
static inline bool stc_runs_executable(stc_opcode opcode) {
    return opcode == STC_DO_RUN || opcode == STC_DO_CALL || opcode == STC_DO_START ||
           opcode == STC_DO_FINISH;
}

static inline stc_half stc_half_of(stc_opcode opcode) {
    return opcode == STC_DO_START    ? STC_FIRST_HALF
           : opcode == STC_DO_FINISH ? STC_SECOND_HALF
                                     : STC_WHOLE;
}

// Whether its span, if it has one, starts with it.
static inline bool stc_opens_span(stc_opcode opcode) {
    return opcode != STC_DO_END && opcode != STC_DO_WAIT && opcode != STC_DO_FINISH;
}

// The span that an instruction opens, without a rank, a step or times.
stc_span stc_span_of(const stc_instruction *instruction);

// What a section's numbers count from.
typedef struct stc_section_origin {
    int64_t staging;
    int64_t micro_batch;
    int64_t span;
    int64_t allocation;
} stc_section_origin;

// One action's instructions, from its BEGIN to its END, or those between two actions. They hold
// nothing that tells one micro-batch from another: their numbers count from an origin, and an
// argument's `allocation` counts within the section, whose tables give its number and its address.
typedef struct stc_section {
    const stc_instruction *instructions;
    const stc_buffer_slice *arguments;
    const int *allocations;
    const int64_t *addresses;
    const uint8_t *launching;  // by instruction, on an accelerator; otherwise NULL
    int64_t instruction_count; // at least 1
    int argument_count;
    int allocation_count;
    stc_section_origin step; // from the origin of the section before it
} stc_section;

// Sections in the order in which they run. Those from `loop_first` up to `loop_end` run `repeats`
// more times.
typedef struct stc_listing {
    STC_LIST(const stc_section *) sections;
    int loop_first;
    int loop_end;
    int repeats;
    int allocations; // the highest number of one
} stc_listing;

// An executable that an accelerator captures.
typedef struct stc_captured {
    stc_opcode opcode;
    int subject;
    stc_phase phase;
} stc_captured;

typedef struct stc_rank_program {
    stc_heap heap;       // of the listing
    stc_listing listing; // empty in a process that does not run the rank
    int64_t bytes;       // of host memory, in one that does
    STC_LIST(stc_captured) captured;
    stc_needs needs;
} stc_rank_program;

// Zero is an empty program.
typedef struct stc_program {
    stc_heap heap;
    int rank_count;
    stc_rank_program *ranks;
    int micro_batches;
    int *data_order; // by micro-batch: its place in a replica's data; NULL outside a pass
    bool same_bits;
    bool skips_ranks; // a stage sends to one whose rank is not next to its own
} stc_program;

void stc_program_clear(stc_program *program);

// Frees the instructions of all ranks but one. What they need is still known.
void stc_program_keep_rank(stc_program *program, int rank);

#endif

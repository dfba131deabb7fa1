// What FSDP keeps track of while a program is lowered, and what its parts share.
#ifndef STC_FSDP_STATE_H
#define STC_FSDP_STATE_H

#include "checkpoint/recompute.h"
#include "fsdp/storage.h"
#include "program/emitter.h"

// What a pass does with its weight gradients.
typedef enum stc_accumulation {
    STC_SYNCHRONIZED,   // reduces them, as the strategy says
    STC_UNSYNCHRONIZED, // keeps them whole
    STC_RESYNCHRONIZED, // adds them to those that were kept whole, and reduces the sum
} stc_accumulation;

// One action of the schedule. A visit's position is its place among them, counted from 1, so that 0
// is none. A backward that recomputes a layer visits it twice, and gathers its units once.
typedef struct stc_fsdp_action {
    int rank;
    stc_instruction about;
    stc_span_kind kind;
    const stc_visit *visits;
    int visit_count;
    int direction;      // 1 or -1
    bool last_backward; // it holds the stage's last weight gradients of the pass
} stc_fsdp_action;

// One unit on one rank.
typedef struct stc_fsdp_unit {
    bool unsharded; // its whole weights are there, or on their way
    bool copied;    // as in stc_weight_replica
    stc_work_handle all_gather;
    stc_buffer_slice weights;
    bool prepacked;

    // Positions in the current action.
    int first_read;
    int last_read;
    int first_accumulation;
    int last_accumulation;
    stc_buffer_slice gradient; // of one micro-batch, where that is reduced at each use
} stc_fsdp_unit;

typedef struct stc_reduction_in_flight {
    stc_work_handle handle;
    stc_buffer_slice to_clear; // once it has ended
    stc_instruction about;
} stc_reduction_in_flight;

// What follows a sum within a node.
typedef struct stc_second_level {
    stc_auxiliary_kind kind;
    int unit;
    stc_buffer_slice source;
    stc_buffer_slice target;
} stc_second_level;

// A rank has a single reduction in flight, which ends when the next begins. With two levels it has
// one at each, so that the network and the node's own links work at the same time.
typedef struct stc_fsdp_rank {
    stc_reduction_in_flight reduction;
    stc_reduction_in_flight in_node;
    stc_second_level second_level;
    STC_LIST(const stc_accumulator *) reduced; // whole gradients that this pass is done with
    bool needs_prepacking;                     // some unsharded weights may not have had it
} stc_fsdp_rank;

// The caller of stc_fsdp_start fills in the first four fields.
typedef struct stc_fsdp {
    stc_emitter *emitter;
    const stc_parameter_storage *storage;
    const stc_model_signature *signature; // may be NULL if no action is lowered
    stc_accumulation accumulation;

    stc_fsdp_unit *units; // by rank and unit
    stc_fsdp_rank *ranks;
    stc_fsdp_action action;
    STC_LIST(int) execution_order; // of the units whose weights the action reads
    bool gathers;                  // some of those are yet to be all-gathered when it begins
    bool freed;                    // some have been resharded, and no prefetch has followed
    int position;                  // of the current layer
    int first_instruction;         // of that layer
} stc_fsdp;

static inline stc_fsdp_unit *stc_fsdp_unit_at(const stc_fsdp *fsdp, int rank, int unit) {
    return &fsdp->units[(int64_t)rank * fsdp->storage->units.count + unit];
}

static inline const stc_visit *stc_fsdp_visit_at(const stc_fsdp *fsdp, int position) {
    return &fsdp->action.visits[position - 1];
}

static inline int stc_fsdp_layer_at(const stc_fsdp *fsdp, int position) {
    return stc_fsdp_visit_at(fsdp, position)->layer;
}

// Whether it is a forward within a backward, which the timeline counts as part of the next layer's.
static inline bool stc_fsdp_recomputes_at(const stc_fsdp *fsdp, int position) {
    return fsdp->action.direction < 0 && stc_fsdp_visit_at(fsdp, position)->recomputing;
}

// Gives `about` a span of the timeline. Within an action, that also says which layers it serves.
void stc_fsdp_add_span(stc_fsdp *fsdp, int rank, stc_instruction *about, stc_span_kind kind,
                       int unit);

// Starts one of a unit's collectives, with a span.
stc_work_handle stc_fsdp_start_collective(stc_fsdp *fsdp, int rank, stc_instruction about,
                                          stc_auxiliary_kind kind, int unit,
                                          stc_buffer_slice source, stc_buffer_slice target);

#endif

// The inside of a trainer.
#ifndef STC_TRAIN_TRAINER_H
#define STC_TRAIN_TRAINER_H

#include <stagecoach/trainer.h>

#include "train/catalog.h"
#include "train/crew.h"

// A copy from one rank's memory to the host.
typedef struct stc_readout {
    int rank;
    stc_operand from;
    void *to;
} stc_readout;

struct stc_trainer {
    stc_heap heap;
    stc_model *model;
    stc_trainer_options options; // with no default left open
    stc_topology *topology;
    stc_machine machine;

    stc_catalog catalog;
    stc_deployment deployment;
    stc_plan update;
    stc_update_scalars *update_scalars;
    stc_needs *needs; // by rank: what all the plans so far need
    bool same_bits;

    // What the crew is given lives here, where it outlasts a rank that has been abandoned.
    stc_crew *crew;
    stc_job job;
    stc_readout readout;

    int64_t step;       // the one that comes next, or is under way
    int64_t updates;    // steps that have changed the weights
    bool has_gradients; // a backward awaits its update
    stc_result backward;

    // An evaluation may come between a backward and its update, so each has its own.
    STC_LIST(stc_loss_term) terms[STC_PREDICT];

    bool recording;
    STC_LIST(stc_span) spans;
};

// layout.c: settles the ranks, threads, cut and recomputation, and plans the example and the
// update.
STC_MUST_USE stc_status stc_choose_layout(stc_trainer *trainer, const stc_cut *example);

// layout.c: raises `needs`, by rank, to what a family needs, and fails if that does not fit.
STC_MUST_USE stc_status stc_fit_family(const stc_trainer *trainer, const stc_family *family,
                                       stc_needs *needs);

// trainer.c: the pass for a batch, planned and allocated now if this is the first of its shapes.
STC_MUST_USE stc_status stc_find_pass(stc_trainer *trainer, stc_mode mode, stc_batch batch,
                                      bool needs_data, stc_cut *out_cut, stc_pass **out_pass);

// step.c: makes sure that a result has room for the terms of a wiring.
STC_MUST_USE stc_status stc_make_room_for_terms(stc_trainer *trainer, const stc_wiring *wiring);

// weights.c: has each rank fill its weights.
STC_MUST_USE stc_status stc_fill_weights(stc_trainer *trainer);

#endif

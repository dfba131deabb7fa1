// The consistency check before each pass and update: the one meeting of the hosts that precedes it.
// A single sum tells whether all ranks make the same call on the same batch, whether any refuses or
// vetoes it, and how many targets a partial batch has.
//
// Each call fails on every rank or on none, and leaves the ranks in step. It allocates only if it
// fails. One that a rank has vetoed sets `*out_vetoed` too. `world` may be NULL.
#ifndef STC_TRAIN_CALL_CHECK_H
#define STC_TRAIN_CALL_CHECK_H

#include "train/consistency.h"
#include "train/loss_accumulator.h"

// What a caller wants of a batch's pass.
typedef enum stc_pass_call {
    STC_PREPARE_ONLY, // so the batch needs no data
    STC_PASS_ALONE,
    STC_PASS_AND_UPDATE,
} stc_pass_call;

typedef struct stc_pass_request {
    const stc_train_state *state;
    stc_pass_call call;
    bool unsynchronized;
    stc_mesh_sizes mesh;

    stc_batch batch;
    stc_replica_rows rows;     // that have data: all, or this rank's replica's
    stc_target_counts targets; // the check fills them in
} stc_pass_request;

STC_MUST_USE stc_status stc_check_same_pass(stc_group *world, const stc_pass_request *request,
                                            bool *out_vetoed);
STC_MUST_USE stc_status stc_check_same_update(stc_group *world,
                                              const stc_parameter_groups *parameters);

// A rank that has no pass to run calls one of these instead. The first takes the refusal, and gives
// every rank that of the lowest that has one.
STC_MUST_USE stc_status stc_share_refusal(stc_group *world, stc_status refusal, bool *out_vetoed);
STC_MUST_USE stc_status stc_share_veto(stc_group *world, bool *out_vetoed);

#endif

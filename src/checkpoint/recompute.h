// Recomputing whole stages. A checkpointed forward is lowered twice, and only the second one's
// activations are read by the backward, so the first one's memory is free as soon as it has run:
//
//     saved          F ═══════════════════ B
//     checkpointed   F ─────────────── R ═ B      ═ activations   ─ the stage's inputs alone
#ifndef STC_CHECKPOINT_RECOMPUTE_H
#define STC_CHECKPOINT_RECOMPUTE_H

#include "checkpoint/policy.h"
#include "program/program.h"

// The caller fills in the first three fields.
typedef struct stc_checkpointing {
    stc_recompute recompute;
    unsigned offload;
    int stages;
    stc_checkpoint_policy *policies; // by micro-batch and stage
} stc_checkpointing;

STC_MUST_USE stc_status stc_checkpointing_start(stc_checkpointing *checkpointing, int micro_batches,
                                                stc_heap *heap);

// Chooses the policy for the stage and micro-batch of a forward, and marks the forward with it.
void stc_checkpoint_forward(stc_checkpointing *checkpointing, stc_instruction *forward,
                            bool has_backward, bool backward_is_next);

// What was chosen for an instruction's stage and micro-batch.
stc_checkpoint_policy stc_checkpoint_policy_of(const stc_checkpointing *checkpointing,
                                               const stc_instruction *about);

// What a recomputation makes for another stage is dropped: that stage has had it.
static inline bool stc_recomputation_drops(const stc_instruction *about, int consuming_stage) {
    return about->recomputing && consuming_stage != about->stage;
}

#endif

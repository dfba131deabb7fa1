// Recomputing layers. A checkpointed forward is lowered again, and the backward reads only the last
// one's activations, so the memory of the others is free as soon as they have run.
//
// A stage's first layers go in runs, which keep only their inputs. The rest keep all, or run
// again in an action R of their own. R may also cover the runs, and then one input is all that
// waits. With runs ab and cd, and ' for a forward that keeps nothing:
//
//     runs alone   a' b' c' d' e  ═══════════════  E  c d D C  a b B A
//     with R       a' b' c' d' e' ───────────── e  E  c d D C  a b B A
//     nested       a' b' c' d' e' ─ a' b' c' d' e  E  c d D C  a b B A
//                  └───── F ─────┘  └──── R ────┘  └─────── B ───────┘
#ifndef STC_CHECKPOINT_RECOMPUTE_H
#define STC_CHECKPOINT_RECOMPUTE_H

#include "checkpoint/policy.h"
#include "model/signature.h"
#include "program/program.h"

// Layers `first` to `end` - 1.
typedef struct stc_layer_range {
    int first;
    int end;
} stc_layer_range;

// An action's turn at one layer.
typedef struct stc_visit {
    int layer;
    unsigned phases;       // a bit for each that it runs
    bool recomputing;      // a forward that has run before
    int end;               // of the layers that take what it makes; the others have had it
    bool checkpointing;    // a forward that will run again,
    int first_again;       // with the layers from this one on
    bool offloads;         // what stays of a forward waits in host memory
    bool shares_its_place; // what it saves is soon read, and layers of any size take turns there
} stc_visit;

// The caller fills in the first six fields.
typedef struct stc_checkpointing {
    const stc_model_signature *signature;
    stc_recompute recompute;
    const stc_stage_recomputation *recomputation; // by stage
    unsigned offload;
    int stages;
    const int *first_layer; // by stage, and one more for the end

    // By stage. What W reads would keep all runs' activations until then, so they take their W with
    // their I. The caller sets this where that would add up weight gradients in another order.
    bool *defers_weights;

    bool *backward_is_next; // by micro-batch and stage
    stc_visit *visits;      // of the last action that was listed
} stc_checkpointing;

STC_MUST_USE stc_status stc_checkpointing_start(stc_checkpointing *checkpointing, int micro_batches,
                                                stc_heap *heap);

// Call it before a forward is listed. `about` gives the stage and the micro-batch, here and below.
void stc_checkpoint_forward(stc_checkpointing *checkpointing, const stc_instruction *about,
                            bool backward_is_next);

// Whether the backward needs an R before it.
bool stc_recomputes_before_backward(const stc_checkpointing *checkpointing,
                                    const stc_instruction *about);

// Fills in `visits` for an F, R, I, W or B, and gives their count.
int stc_list_visits(stc_checkpointing *checkpointing, const stc_instruction *about,
                    stc_span_kind kind);

#endif

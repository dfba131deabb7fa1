// The steward is the part of lowering that looks after units. It gathers their weights before
// layers read them, renews kept packs, and reduces their gradients after layers have added to them.
//
// Under `full`, with prefetch before the gradient, a backward over units c, b and a comes to:
//
//     gathers     c ──▶ b ─────▶ a ─────▶
//     compute           ├─ c ─┤  ├─ b ─┤  ├─ a ─┤
//     reductions              c ───────▶ b ─────▶ a ──▶
#ifndef STC_FSDP_RUNTIME_H
#define STC_FSDP_RUNTIME_H

#include "pipe/lower.h"
#include "program/emitter.h"

// The layers of one action, in the order in which they run.
typedef struct stc_tour {
    int rank;
    stc_instruction about;
    int first; // layer
    int count;
    int direction;   // 1 or -1
    unsigned phases; // a bit for each that a layer runs in
    bool final;      // it holds the stage's last weight gradients of the pass
} stc_tour;

typedef struct stc_steward {
    stc_emitter *emitter;
    const stc_lowering_context *context;
    const stc_model_signature *signature;
    stc_accumulation accumulation;

    struct stc_stock *stocks; // by rank and unit
    struct stc_depot *depots; // by rank
    stc_tour tour;
    STC_LIST(int) itinerary; // the units whose weights the tour reads, in order
    bool gathers;            // some of those are not at hand
    int visit;
    int arrival; // the first instruction of that visit
} stc_steward;

// The caller fills in the first four fields. The signature may be NULL if no tour is made.
STC_MUST_USE stc_status stc_steward_start(stc_steward *steward);

// Call these around the tour's layers: `visit` counts them from 0.
void stc_steward_begin_tour(stc_steward *steward, const stc_tour *tour);
void stc_steward_arrive(stc_steward *steward, int visit);
void stc_steward_depart(stc_steward *steward, int visit);

// Where a parameter's weights, or this layer's sum of its gradients, are during a visit.
stc_buffer_slice stc_steward_weight(const stc_steward *steward, int parameter);
stc_buffer_slice stc_steward_accumulator(const stc_steward *steward, int parameter, int layer);

// Renews the packs of the weights that are at hand. Call it where the rank would sit idle, and
// before a layer reads a pack.
void stc_steward_renew_packs(stc_steward *steward, int rank, stc_instruction about);

// Ends a rank's pass: all that stays gathered or packed is then fresh.
void stc_steward_refresh(stc_steward *steward, int rank, stc_instruction about);

// Unless synchronization is off, reduces whatever gradients are still whole or partial.
void stc_steward_settle(stc_steward *steward, int rank, stc_instruction about);

#endif

// A diagram holds very many cuts in little room. Each cut is a path from its first node to its
// last, and each edge gives one or more stages their layers.
//
// In a chain a level is a stage, and a node is the layer at which the next begins. Here are all
// cuts of 4 layers into 3 stages:
//
//     0 ─┬─▶ 1 ─┬─▶ 2 ───▶ 4
//        │      ▼          ▲
//        └─▶ 2 ─▶ 3 ───────┘
//
// Unfolded, a level is a rank, and a node holds all the borders between the stages of earlier ranks
// and those of later ones. An edge then knows all that its rank costs.
#ifndef STC_TRAIN_PLAN_DIAGRAM_H
#define STC_TRAIN_PLAN_DIAGRAM_H

#include "train/plan/estimate.h"
#include "train/plan/likeness.h"

enum { STC_MOST_EDGES = 1 << 18 }; // which keeps a search within some 100 MB

typedef enum stc_cut_measure { STC_SECONDS, STC_BYTES, STC_MEASURE_COUNT } stc_cut_measure;

// A lower bound, for every cut, of the step's seconds or of a rank's bytes. It is a sum over a
// cut's edges: what the counts incur, and a weighted mean of what the ranks need besides.
typedef struct stc_bound {
    stc_cut_measure measure;
    stc_stage_counts *counts; // by stage
    double *ranks;            // the weights, which add up to 1 at most
} stc_bound;

// What a stage adds to its rank's needs, beside the simulation and whatever else the rank has.
static inline double stc_own_need(const stc_stage *stage, stc_cut_measure measure) {
    return measure == STC_SECONDS ? stage->load.updating : stage->load.resident.device;
}

// A stage's share of a bound, at the given cost.
static inline double stc_bound_share(const stc_bound *bound, const stc_stage *stage,
                                     const stc_stage_cost *cost) {
    const stc_stage_counts *counts = &bound->counts[stage->index];
    return bound->ranks[stage->rank] * stc_own_need(stage, bound->measure) +
           (bound->measure == STC_SECONDS ? stc_time_incurred(counts, cost)
                                          : stc_memory_incurred(counts, cost));
}

typedef struct stc_edge {
    int from;
    int to;
    int level;
    int rank;
    int first_member;
    int members;
    double rest[STC_MEASURE_COUNT]; // of its rank, beyond its stages' own needs; 0 in a chain

    double share;  // of the last bound
    double floor;  // no cut with this edge is better
    double strain; // how much it takes of the room that the bounds leave
} stc_edge;

typedef struct stc_node_marks {
    double before; // the least that a bound can add up to, from the first node to here
    double after;  // and from here to the last
    int way_in;    // an edge
} stc_node_marks;

// Zero is an empty diagram.
typedef struct stc_diagram {
    stc_heap heap;
    const stc_stage *stages;
    STC_LIST(int) members;    // those stages, for one edge after the other
    STC_LIST(stc_edge) edges; // in order of level
    int levels;
    int nodes;
    stc_node_marks *marks;
} stc_diagram;

// Some of a diagram's edges, in their order. It holds the cuts that have no others.
typedef struct stc_selection {
    stc_diagram *diagram;
    int *edges;
    int count;
} stc_selection;

// ---- bound.c ----

// Bounds of 0 seconds, or NULL if `heap` has failed.
stc_bound *stc_create_bounds(const stc_estimator *e, int count, stc_heap *heap);

// Makes it the bound that is tight for the last simulation, if `rank` has the longest update or is
// the one whose bytes count. It takes what that costs from `effort`.
void stc_explain_bound(const stc_estimator *e, stc_cut_measure measure, int rank, stc_bound *bound,
                       int64_t *effort);

// The bounds are of one measure, and their shares add up to 1.
void stc_mix_bounds(const stc_estimator *e, const stc_bound *bounds, const double *shares,
                    int count, stc_bound *mixture);

// ---- diagram.c ----

// Call it once all edges are there.
STC_MUST_USE stc_status stc_finish_diagram(stc_diagram *diagram, int nodes);

// The caller frees the selection's edges, and passes NULL for `part` to select them all.
STC_MUST_USE stc_status stc_select_edges(stc_diagram *diagram, const stc_selection *part,
                                         stc_selection *out_selection);

// Forgets the edges' floors and strains.
void stc_relax_edges(const stc_selection *selection);

// Drops each edge on which no cut has the bound under `ceiling`, and adds to the others' strain. It
// raises their floors too, if the bound is one of what is to be least.
void stc_sift_edges(stc_selection *selection, const stc_bound *bound, double ceiling,
                    bool raises_floors);

// Gives the edges, by level, of a cut whose highest floor is lowest, and returns that floor. Among
// those it is the least strained. The selection must have been sifted, and must not be empty.
double stc_pick_cut(const stc_selection *selection, int *out_edges);

// What a diagram is made for: the cuts that may stay under a ceiling.
typedef struct stc_brief {
    stc_estimator *estimator;
    const stc_bound *bounds; // for each rank, one that its own stages weigh the most in
    const stc_likeness *likeness;
    double ceiling;
    int64_t *effort; // that is left
} stc_brief;

// ---- blend.c ----

// Fills in bounds of seconds, as far as the effort goes: one that is high for all cuts, and for
// each stage one that is high where the stage is too long.
STC_MUST_USE stc_status stc_blend_bounds(stc_brief brief, stc_bound *blends);

// ---- chain.c and unfold.c ----

// Each leaves the diagram without nodes if it would be too large, or take more effort than is left.
// Clear its heap even after a failure.
STC_MUST_USE stc_status stc_draw_chain(stc_brief brief, stc_diagram *out_chain);
STC_MUST_USE stc_status stc_unfold_chain(stc_brief brief, const stc_selection *chain,
                                         stc_diagram *out_diagram);

// Where a stage begins at a layer. The node's edges are in order of length, and each has the stage
// of its own number.
static inline int stc_chain_node(const stc_estimator *e, int stage, int first) {
    return stage * (e->planner->layers - e->simulation->schedule->stages) + first;
}

// ---- reach.c ----

// The least that layers add to any rank.
double stc_bulk(const stc_load *load, stc_cut_measure measure);

typedef struct stc_reach {
    // However the layers fall, a rank's bound grows by at least these rates with the bulk of the
    // earlier ranks, its own and that of the later ones.
    double before, own, after;
    double all;           // the model's bulk
    double least_through; // up to this rank; with less, the later ones could not take the rest
} stc_reach;

// By rank, for the cuts of a chain.
void stc_find_reaches(stc_brief brief, const stc_selection *chain, stc_reach *out_reaches);

#endif

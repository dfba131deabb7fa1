// Finding the best cut and proving it so, by branch and bound.
//
// Each simulation explains itself with a bound that holds for all cuts and is tight for its own.
// The search sifts a diagram of the cuts by the bounds so far, simulates the most promising that is
// left, and learns its bound. If that cut still stands, some rank must get less of the bound or as
// much, and those are the two branches. They go by cost and not by place, so cuts that differ only
// in which of several alike layers a rank has fall together.
#include "train/plan/diagram.h"

#include "base/integer.h"
#include "base/memory.h"

#include <math.h>
#include <string.h>

enum { MOST_LEARNT = 32, EFFORT_OF_SIFTING = 4 }; // an edge

// Cuts that are nearer than this share differ by rounding.
static const double rounding = 1e-9;

// Narrowing the gap stops once it could gain no more than this share.
static const double finest_step = 5e-4;

typedef struct prover {
    stc_estimator *e;
    stc_heap heap;
    stc_cut_measure measure; // that is to be least
    stc_candidate *best;
    double room; // in bytes, on any rank's device
    int stages;

    double lowest;  // no cut is better
    double ceiling; // only cuts under it are sought
    int64_t effort;

    stc_bound *bounds; // first those that stay, and then those that were learnt, the useful ahead
    int lasting;
    int count;
    stc_likeness likeness;
    stc_diagram chain;
    int *picked; // edges, by level
    int *cut;
} prover;

static double score_of(const prover *p, const stc_estimates *estimates) {
    return p->measure == STC_BYTES ? estimates->worst_bytes : estimates->unshared_seconds;
}

static double best_score(const prover *p) {
    return score_of(p, &p->best->estimates);
}

// ---- Bounds ----

// From the chain of actions that would decide the step if this rank were slow, or from its peak.
static void seed_bound(prover *p, int rank) {
    stc_estimator *e = p->e;
    for (int stage = 0; stage < p->stages; stage++) {
        e->costs[stage] = e->stages[stage].cost;
        for (int phase = 0; e->stages[stage].rank == rank && phase < STC_PHASE_COUNT; phase++)
            e->costs[stage].phases[phase] *= 100;
    }
    stc_simulate(e->simulation, e->costs, p->best->recompute);
    p->effort -= stc_estimate_effort(e);
    stc_explain_bound(e, p->measure, rank, &p->bounds[rank], &p->effort);
}

static const stc_bound *promote(prover *p, int index) {
    stc_bound bound = p->bounds[index], *first = &p->bounds[p->lasting];
    memmove(first + 1, first, (size_t)(index - p->lasting) * sizeof *first);
    *first = bound;
    return first;
}

// From the last estimate, in place of the bound that has been of no use for longest.
static const stc_bound *learn(prover *p, stc_cut_measure measure, int rank) {
    p->count += p->count < p->lasting + MOST_LEARNT;
    stc_explain_bound(p->e, measure, rank, &p->bounds[p->count - 1], &p->effort);
    return promote(p, p->count - 1);
}

// Returns whether it dropped any edge.
static bool sift(prover *p, stc_selection *s, const stc_bound *bound) {
    int before = s->count;
    bool is_goal = bound->measure == p->measure;
    p->effort -= EFFORT_OF_SIFTING * (int64_t)(before + 4);
    stc_sift_edges(s, bound, is_goal ? p->ceiling : p->room * (1 + rounding), is_goal);
    return s->count < before;
}

// Each bound gains from what the others drop, so they take turns until little goes.
static void sift_by_all(prover *p, stc_selection *s) {
    for (int before = 2 * s->count; s->count && s->count < before * 0.8;) {
        before = s->count;
        stc_relax_edges(s);
        for (int i = 0; i < p->count && s->count && p->effort > 0; i++)
            if (sift(p, s, &p->bounds[i]) && i >= p->lasting)
                promote(p, i);
    }
}

// ---- Branching ----

// Simulates the picked cut, and gives a bound that it does not stay under. There is none if it only
// fails to fit in memory that the ranks share.
static const stc_bound *try_picked(prover *p, const stc_diagram *d) {
    for (int level = 0; level < d->levels; level++) {
        const stc_edge *edge = &d->edges.items[p->picked[level]];
        for (int i = 0; i < edge->members; i++) {
            const stc_stage *stage = &d->stages[d->members.items[edge->first_member + i]];
            p->cut[stage->index] = stage->load.layers;
        }
    }
    stc_estimates estimates = stc_estimate(p->e, p->cut);
    p->effort -= stc_estimate_effort(p->e);
    double score = score_of(p, &estimates);
    if (score < best_score(p) * (1 - rounding) &&
        (p->measure == STC_BYTES || estimates.excess <= 0)) {
        p->best->estimates = estimates;
        memcpy(p->best->cut, p->cut, (size_t)p->stages * sizeof(int));
        p->ceiling = fmin(p->ceiling, score * (1 - 2 * rounding));
    }
    if (p->measure == STC_SECONDS && score >= p->ceiling)
        return learn(p, STC_SECONDS, p->e->slowest_once);
    int fullest = 0;
    while (p->e->demands[fullest].device < estimates.worst_bytes)
        fullest++;
    return p->measure == STC_BYTES || estimates.worst_bytes > p->room * (1 + 2 * rounding)
               ? learn(p, STC_BYTES, fullest)
               : NULL;
}

static stc_edge *edge_of(const stc_selection *s, int number) {
    return &s->diagram->edges.items[number];
}

static bool holds_picked(const prover *p, const stc_selection *s) {
    int found = 0;
    for (int at = 0; at < s->count; at++)
        found += p->picked[edge_of(s, s->edges[at])->level] == s->edges[at];
    return found == s->diagram->levels;
}

// A level, and the share of the last bound that divides its edges.
typedef struct parting {
    int level;
    double share;
} parting;

// At the level where the picked cut could shed the most. That is -1 if it can shed nothing.
static parting find_parting(const prover *p, const stc_selection *s) {
    parting widest = {-1, 0};
    double most = 0;
    for (int at = 0; at < s->count; at++) {
        const stc_edge *edge = edge_of(s, s->edges[at]);
        double picked = edge_of(s, p->picked[edge->level])->share, shed = picked - edge->share;
        if (shed > most) {
            most = shed;
            widest = (parting){edge->level, picked - shed / 4};
        }
    }
    return widest;
}

static void keep_side(stc_selection *s, parting where, bool heavy) {
    int count = 0;
    for (int at = 0; at < s->count; at++) {
        const stc_edge *edge = edge_of(s, s->edges[at]);
        if (edge->level != where.level || (edge->share >= where.share) == heavy)
            s->edges[count++] = s->edges[at];
    }
    s->count = count;
}

// Tries cuts for as long as their bounds drop them. Returns whether one stands, with the edges'
// shares saying what it is to shed.
static bool finds_stubborn_cut(prover *p, stc_selection *s, bool is_root) {
    for (int sifted = 0; p->effort > 0;) {
        if (!sifted || s->count < sifted / 2) {
            sift_by_all(p, s);
            sifted = s->count;
        }
        if (!s->count || p->effort <= 0)
            break;
        double floor = stc_pick_cut(s, p->picked);
        p->effort -= EFFORT_OF_SIFTING * (int64_t)s->count;
        if (is_root)
            p->lowest = fmax(p->lowest, fmin(floor, p->ceiling));
        const stc_bound *bound = try_picked(p, s->diagram);
        if (bound)
            sift(p, s, bound);
        for (int at = 0; !bound && at < s->count; at++) {
            stc_edge *edge = edge_of(s, s->edges[at]);
            edge->share = p->picked[edge->level] == s->edges[at];
        }
        if (holds_picked(p, s))
            return true;
    }
    return false;
}

// The selection has been searched in full if any effort is left.
static stc_status search(prover *p, stc_selection *s, bool is_root) {
    for (; finds_stubborn_cut(p, s, is_root); is_root = false) {
        parting where = find_parting(p, s);
        if (where.level < 0)
            break;
        stc_selection lighter;
        STC_TRY(stc_select_edges(s->diagram, s, &lighter));
        keep_side(&lighter, where, false);
        keep_side(s, where, true);
        stc_status status = search(p, &lighter, false);
        stc_free(lighter.edges);
        STC_TRY(status);
    }
    return STC_OK;
}

// ---- Attempts ----

static stc_brief brief_of(prover *p) {
    return (stc_brief){p->e, p->bounds, &p->likeness, p->ceiling, &p->effort};
}

static stc_status search_unfolded(prover *p, const stc_selection *chain) {
    stc_diagram d;
    stc_selection all = {0};
    stc_status status = stc_unfold_chain(brief_of(p), chain, &d);
    if (!d.nodes)
        p->effort = 0;
    if (!status && d.nodes)
        status = stc_select_edges(&d, NULL, &all);
    if (all.edges)
        status = search(p, &all, true);
    stc_free(all.edges);
    stc_heap_clear(&d.heap);
    return status;
}

// Looks at all cuts under a ceiling. If the effort suffices for that, `lowest` comes up to the
// ceiling, or to the best cut that was found under it.
static stc_status attempt(prover *p, double ceiling, int64_t effort) {
    stc_selection chain;
    STC_TRY(stc_select_edges(&p->chain, NULL, &chain));
    p->ceiling = ceiling;
    p->effort = effort;
    sift_by_all(p, &chain);
    stc_status status = STC_OK;
    if (chain.count && p->effort > 0) {
        p->lowest = fmax(p->lowest, stc_pick_cut(&chain, p->picked));
        status = search_unfolded(p, &chain);
    }
    if (p->effort > 0)
        p->lowest = fmax(p->lowest, p->ceiling);
    stc_free(chain.edges);
    return status;
}

static double goal_of(const prover *p) {
    return best_score(p) * (1 - 2 * rounding);
}

// A lower ceiling leaves fewer cuts to rule out. So where the whole proof is out of reach, the
// highest that is within reach is found by halving.
static stc_status narrow_gap(prover *p) {
    int64_t left = p->effort;
    double out_of_reach = INFINITY;
    for (bool first = true; left > 0 && p->lowest < goal_of(p); first = false) {
        double top = fmin(out_of_reach, goal_of(p));
        bool last = top < p->lowest * (1 + finest_step);
        double ceiling = first || last ? top : (p->lowest + top) / 2;
        int64_t effort = last ? left : left / 3 + 1;
        STC_TRY(attempt(p, ceiling, effort));
        left -= effort - p->effort;
        if (p->effort <= 0)
            out_of_reach = ceiling;
        else if (last)
            out_of_reach = INFINITY;
    }
    return STC_OK;
}

// Some rank has at least its share of all the work, or of all that is resident.
static double average_load(const prover *p) {
    double sum = 0;
    for (const stc_load *l = p->e->layers; l < p->e->layers + p->e->planner->layers; l++)
        sum += p->measure == STC_BYTES
                   ? l->resident.device
                   : (l->work.phases[0] + l->work.phases[1] + l->work.phases[2]) *
                             p->e->simulation->schedule->micro_batches +
                         l->updating;
    return sum / p->best->mesh.ranks;
}

static stc_status prove(prover *p) {
    int ranks = p->best->mesh.ranks;
    p->lowest = average_load(p);
    p->lasting = ranks + (p->measure == STC_SECONDS && p->stages > ranks ? 1 + p->stages : 0);
    if (3 * stc_estimate_effort(p->e) * ranks > p->effort)
        return STC_OK;
    p->bounds = stc_create_bounds(p->e, p->lasting + MOST_LEARNT, &p->heap);
    p->picked = STC_NEW(&p->heap, int, stc_max(p->stages, ranks));
    p->cut = STC_NEW(&p->heap, int, p->stages);
    if (!p->bounds || p->heap.failed)
        return stc_out_of_memory();
    STC_TRY(stc_find_likeness(p->e->planner, &p->heap, &p->likeness));
    stc_estimate(p->e, p->best->cut);
    for (int rank = 0; rank < ranks; rank++)
        seed_bound(p, rank);
    p->count = p->lasting;
    p->ceiling = goal_of(p);
    int64_t kept = p->effort - p->effort / 4;
    p->effort -= kept;
    if (p->lasting > ranks)
        STC_TRY(stc_blend_bounds(brief_of(p), &p->bounds[ranks]));
    p->effort += kept;
    STC_TRY(stc_draw_chain(brief_of(p), &p->chain));
    return p->chain.nodes ? narrow_gap(p) : STC_OK;
}

stc_status stc_prove_cut(stc_estimator *e, stc_balance_kind balance, int64_t effort,
                         stc_candidate *candidate) {
    prover p = {.e = e,
                .measure = balance == STC_BALANCE_MEMORY ? STC_BYTES : STC_SECONDS,
                .best = candidate,
                .room = stc_device_room(&e->hardware, candidate->mesh.replicas),
                .stages = e->simulation->schedule->stages,
                .effort = effort};
    stc_status status = prove(&p);
    candidate->gap = p.lowest < goal_of(&p) ? 1 - p.lowest / best_score(&p) : 0;
    stc_heap_clear(&p.chain.heap);
    stc_heap_clear(&p.heap);
    return status;
}

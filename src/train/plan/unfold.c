// Unfolding a chain by rank. Nodes whose remaining layers are alike have the same ways on, so they
// are one: what follows a node is that of the first to reach it, and a path gives only lengths.
#include "train/plan/diagram.h"

#include <stagecoach/random.h>

#include "base/integer.h"

#include <string.h>

enum { MOST_CHUNKS = 16, EFFORT_OF_AN_EDGE = 40 };

// The nodes after one rank. A border is the first layer of a stage.
typedef struct front {
    STC_LIST(int) open;     // the two borders of each run of stages that later ranks have
    STC_LIST(int) borders;  // where those lie, node by node
    STC_LIST(double) bulks; // that the earlier ranks have taken
    int first_node;
} front;

typedef struct unfolder {
    stc_brief brief;
    const stc_diagram *chain;
    stc_diagram *d;
    stc_heap heap;
    int stages;
    stc_reach *reaches; // by rank
    bool *allowed;      // by edge of the chain
    int *rows;          // by node of the chain: its first edge
    int *shortest;      // by border: the layers before it, if all stages are their shortest
    int *longest;

    front *old, *new;
    int *table; // the new nodes, by a hash of what remains

    // The edge that is being made.
    int from;
    int *borders; // -1 where it is unknown
    const stc_stage *chosen[MOST_CHUNKS];
} unfolder;

// The edge of the chain whose stage is alike and a period earlier, or else the same.
static int alike_edge(const unfolder *u, int edge) {
    const stc_stage *stage = &u->chain->stages[edge];
    int first = stage->first - u->brief.likeness->period;
    if (first < stage->index || stage->index + 1 == u->stages ||
        stc_earliest_alike(u->brief.likeness, stage->first, stc_stage_end(stage)) > first)
        return edge;
    return u->rows[stc_chain_node(u->brief.estimator, stage->index, first)] + stage->load.layers -
           1;
}

// One node stands for others, so a stage is allowed wherever one that is alike was selected.
static void index_chain(unfolder *u, const stc_selection *selection) {
    for (int at = 0; at < selection->count; at++) {
        const stc_stage *stage = &u->chain->stages[selection->edges[at]];
        int *shortest = &u->shortest[stage->index + 1], *longest = &u->longest[stage->index + 1];
        *shortest = *shortest && *shortest < stage->load.layers ? *shortest : stage->load.layers;
        *longest = (int)stc_max(*longest, stage->load.layers);
        u->allowed[selection->edges[at]] = true;
    }
    for (int stage = 0; stage < u->stages; stage++) {
        u->shortest[stage + 1] += u->shortest[stage];
        u->longest[stage + 1] += u->longest[stage];
    }
    int edges = u->chain->edges.count;
    for (int edge = 0; edge < edges; edge++)
        u->rows[u->chain->edges.items[edge].from + 1]++;
    for (int node = 0; node < u->chain->nodes; node++)
        u->rows[node + 1] += u->rows[node];
    for (int edge = edges - 1; edge >= 0; edge--)
        u->allowed[alike_edge(u, edge)] |= u->allowed[edge];
    for (int edge = 0; edge < edges; edge++)
        u->allowed[edge] |= u->allowed[alike_edge(u, edge)];
    *u->brief.effort -= 6 * (int64_t)edges;
}

static bool is_exhausted(const unfolder *u) {
    return u->d->edges.count >= STC_MOST_EDGES || *u->brief.effort <= 0 || u->heap.failed ||
           u->d->heap.failed;
}

// Equal for runs of layers that are alike, and for no others.
static uint64_t name_run(const unfolder *u, int first, int end) {
    return (uint64_t)stc_earliest_alike(u->brief.likeness, first, end) << 32 |
           (uint64_t)(end - first);
}

static uint64_t name_open_run(const unfolder *u, int at) {
    return name_run(u, u->borders[u->new->open.items[at]], u->borders[u->new->open.items[at + 1]]);
}

static bool leaves_the_same(const unfolder *u, int node) {
    const front *f = u->new;
    for (int i = 0, at = (node - f->first_node) * f->open.count; i < f->open.count; i += 2)
        if (name_run(u, f->borders.items[at + i], f->borders.items[at + i + 1]) !=
            name_open_run(u, i))
            return false;
    return true;
}

static int find_node(unfolder *u, double bulk) {
    front *f = u->new;
    uint64_t hash = 0;
    for (int i = 0; i < f->open.count; i += 2)
        hash = stc_random_derive(hash, name_open_run(u, i));
    int *node = NULL;
    do // the place of an earlier front's node is free
        node = &u->table[hash++ % (2 * (uint64_t)STC_MOST_EDGES)];
    while (*node >= f->first_node && !leaves_the_same(u, *node));
    if (*node < f->first_node) {
        *node = f->first_node + f->bulks.count;
        STC_PUSH(&u->heap, &f->bulks, bulk);
        for (int i = 0; i < f->open.count; i++)
            STC_PUSH(&u->heap, &f->borders, u->borders[f->open.items[i]]);
    }
    return *node;
}

static void add_edge(unfolder *u, int rank, int count) {
    const stc_estimator *e = u->brief.estimator;
    const stc_bound *bound = &u->brief.bounds[rank];
    const stc_reach *r = &u->reaches[rank];
    double before = u->old->bulks.items[u->from - u->old->first_node], through = before;
    double least = r->before * before;
    for (int i = 0; i < count; i++) {
        through += stc_bulk(&u->chosen[i]->load, bound->measure);
        least += stc_bound_share(bound, u->chosen[i], &u->chosen[i]->cost);
    }
    least += r->after * (r->all - through);
    if (through < r->least_through || least >= u->brief.ceiling)
        return;
    *u->brief.effort -= EFFORT_OF_AN_EDGE;
    stc_rank_price price = stc_price_rank(e, u->chosen, count);
    double nearby = e->c->offload & STC_OFFLOAD_ACTIVATIONS ? price.kept_nearby : 0;
    stc_edge edge = {.from = u->from,
                     .level = rank,
                     .rank = rank,
                     .first_member = u->d->members.count,
                     .members = count,
                     .rest = {price.seconds_once, price.demand.device + nearby}};
    for (int i = 0; i < count; i++)
        for (stc_cut_measure measure = 0; measure < STC_MEASURE_COUNT; measure++)
            edge.rest[measure] -= stc_own_need(u->chosen[i], measure);
    if (least + edge.rest[bound->measure] >= u->brief.ceiling)
        return;
    edge.to = find_node(u, through);
    STC_PUSH(&u->d->heap, &u->d->edges, edge);
    for (int i = 0; i < count; i++)
        STC_PUSH(&u->d->heap, &u->d->members, (int)(u->chosen[i] - u->d->stages));
}

typedef struct range {
    int least, most;
} range;

// Where a border can lie between two that are known.
static range range_of(const unfolder *u, int border, int left, int right) {
    int from = u->borders[left], to = u->borders[right];
    return (range){(int)stc_max(from + u->shortest[border] - u->shortest[left],
                                to - (u->longest[right] - u->longest[border])),
                   (int)stc_min(from + u->longest[border] - u->longest[left],
                                to - (u->shortest[right] - u->shortest[border]))};
}

// Tries each way to give layers to the rank's stages from number `done` on.
static void choose_stages(unfolder *u, int rank, int done) {
    const stc_estimator *e = u->brief.estimator;
    if (e->first_of_rank[rank] + done == e->first_of_rank[rank + 1]) {
        add_edge(u, rank, done);
        return;
    }
    int index = e->by_rank[e->first_of_rank[rank] + done]->index, left = index, right = index + 1;
    while (u->borders[left] < 0)
        left--;
    while (u->borders[right] < 0)
        right++;
    range firsts = range_of(u, index, left, right), ends = range_of(u, index + 1, left, right);
    const int known[] = {u->borders[index], u->borders[index + 1]};
    const int *rows = &u->rows[stc_chain_node(e, index, 0)];
    firsts.least =
        (int)stc_max(firsts.least, ends.least - u->longest[index + 1] + u->longest[index]);
    for (int first = firsts.least; first <= firsts.most && !is_exhausted(u); first++) {
        *u->brief.effort -= 1 + rows[first + 1] - rows[first];
        for (int at = rows[first]; at < rows[first + 1] && !is_exhausted(u); at++) {
            u->chosen[done] = &u->chain->stages[at];
            u->borders[index] = first;
            u->borders[index + 1] = stc_stage_end(u->chosen[done]);
            if (u->allowed[at] && u->borders[index + 1] >= ends.least &&
                u->borders[index + 1] <= ends.most)
                choose_stages(u, rank, done + 1);
        }
    }
    memcpy(&u->borders[index], known, sizeof known);
}

static void unfold_rank(unfolder *u, int rank) {
    const int *ranks = u->brief.estimator->simulation->schedule->rank_of_stage;
    front *old = u->new, *new = u->old;
    u->old = old;
    u->new = new;
    new->open.count = new->borders.count = new->bulks.count = 0;
    new->first_node = old->first_node + old->bulks.count;
    for (int border = 1; border < u->stages; border++)
        u->borders[border] = -1;
    for (int border = 0; border <= u->stages; border++)
        if ((border > 0 && ranks[border - 1] > rank) !=
            (border < u->stages && ranks[border] > rank))
            STC_PUSH(&u->heap, &new->open, border);
    for (int node = 0; node < old->bulks.count && !is_exhausted(u); node++) {
        for (int i = 0; i < old->open.count; i++)
            u->borders[old->open.items[i]] = old->borders.items[node * old->open.count + i];
        u->from = old->first_node + node;
        choose_stages(u, rank, 0);
    }
}

static stc_status unfold(unfolder *u, const stc_selection *selection) {
    u->allowed = STC_NEW(&u->heap, bool, u->chain->edges.count);
    u->reaches = STC_NEW(&u->heap, stc_reach, u->d->levels);
    u->rows = STC_NEW(&u->heap, int, u->chain->nodes + 1);
    u->shortest = STC_NEW(&u->heap, int, u->stages + 1);
    u->longest = STC_NEW(&u->heap, int, u->stages + 1);
    u->borders = STC_NEW(&u->heap, int, u->stages + 1);
    u->table = STC_NEW(&u->heap, int, 2 * (int64_t)STC_MOST_EDGES);
    if (!u->allowed || !u->reaches || !u->rows || !u->shortest || !u->longest || !u->borders ||
        !u->table || !STC_PUSH(&u->heap, &u->new->bulks, 0))
        return stc_out_of_memory();
    index_chain(u, selection);
    stc_find_reaches(u->brief, selection, u->reaches);
    u->borders[u->stages] = u->brief.estimator->planner->layers;
    for (int rank = 0; rank < u->d->levels && !is_exhausted(u); rank++)
        unfold_rank(u, rank);
    STC_TRY(stc_heap_status(&u->heap));
    return is_exhausted(u) ? stc_heap_status(&u->d->heap)
                           : stc_finish_diagram(u->d, u->new->first_node + 1);
}

stc_status stc_unfold_chain(stc_brief brief, const stc_selection *chain, stc_diagram *out_diagram) {
    const stc_estimator *e = brief.estimator;
    const stc_schedule *schedule = e->simulation->schedule;
    *out_diagram = (stc_diagram){.stages = chain->diagram->stages, .levels = schedule->ranks};
    for (int rank = 0; rank < schedule->ranks; rank++)
        if (e->first_of_rank[rank + 1] - e->first_of_rank[rank] > MOST_CHUNKS)
            return STC_OK;
    front fronts[2] = {0};
    unfolder u = {brief,
                  chain->diagram,
                  out_diagram,
                  .stages = schedule->stages,
                  .old = &fronts[0],
                  .new = &fronts[1]};
    stc_status status = unfold(&u, chain);
    stc_heap_clear(&u.heap);
    return status;
}

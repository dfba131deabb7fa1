#include "pipe/balance.h"

#include "base/heap.h"

#include <math.h>

typedef struct table {
    const double *costs;
    int layers;
    int stages;
    double *best; // best[s][n]: the lowest score of the first n layers as s stages
    int *last;    // how many layers the last of those stages then has
} table;

// With no limit, a cut's score is the cost of its worst stage. With one, it is the sum of the
// squares of its stages' costs, none of which may pass the limit.
static double solve(const table *t, double limit) {
    int64_t width = t->layers + 1;
    for (int n = 0; n <= t->layers; n++)
        t->best[n] = n ? INFINITY : 0;
    for (int s = 1; s <= t->stages; s++) {
        for (int n = 0; n <= t->layers; n++) {
            double *best = &t->best[s * width + n];
            double cost = 0;
            *best = INFINITY;
            for (int count = 1; count <= n && (cost += t->costs[n - count]) <= limit; count++) {
                if (isinf(limit) && cost >= *best)
                    break;
                double before = t->best[(s - 1) * width + n - count];
                double score = isinf(limit) ? fmax(before, cost) : before + cost * cost;
                if (score < *best) {
                    *best = score;
                    t->last[s * width + n] = count;
                }
            }
        }
    }
    return t->best[t->stages * width + t->layers];
}

stc_status stc_balance(const double *costs, int layers, int stages, int *out_counts) {
    for (int layer = 0; layer < layers; layer++)
        STC_REQUIRE(costs[layer] >= 0 && costs[layer] < 1e100,
                    "the ops of layer %d give it a cost of %g", layer, costs[layer]);
    stc_heap heap = {0};
    int64_t width = layers + 1;
    table t = {costs, layers, stages, STC_NEW(&heap, double, (stages + 1) * width),
               STC_NEW(&heap, int, (stages + 1) * width)};
    if (t.best && t.last) {
        solve(&t, solve(&t, INFINITY));
        for (int s = stages, n = layers; s > 0; n -= out_counts[--s])
            out_counts[s - 1] = t.last[s * width + n];
    }
    stc_status status = stc_heap_status(&heap);
    stc_heap_clear(&heap);
    return status;
}

#include "support/expect.h"

#include "pipe/balance.h"

#include <math.h>

// The best that any cut does, by trying them all.
static double best_worst(const double *costs, int layers, int stages) {
    if (stages == 0 || layers == 0)
        return stages == layers ? 0 : INFINITY;
    double best = INFINITY;
    double first = 0;
    for (int count = 1; count <= layers; count++) {
        first += costs[count - 1];
        best = fmin(best, fmax(first, best_worst(costs + count, layers - count, stages - 1)));
    }
    return best;
}

Test(balance, no_cut_has_a_cheaper_worst_stage) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        double costs[10];
        int counts[10];
        int stages = 1 + (int)(seed % 10);
        for (uint32_t i = 0; i < 10; i++)
            costs[i] = stc_random_bits(seed, i) % 8; // zeros and ties among them
        EXPECT_OK(stc_balance(costs, 10, stages, counts));
        double worst = 0;
        int layer = 0;
        for (int stage = 0; stage < stages; stage++) {
            double cost = 0;
            cr_assert_geq(counts[stage], 1);
            for (int i = 0; i < counts[stage] && layer < 10; i++)
                cost += costs[layer++];
            worst = fmax(worst, cost);
        }
        cr_assert_eq(layer, 10);
        cr_assert_eq(worst, best_worst(costs, 10, stages));
    }
}

Test(balance, the_stages_beside_a_heavy_head_are_even) {
    int counts[3];
    EXPECT_OK(stc_balance((double[]){1, 1, 1, 1, 1, 1, 50}, 7, 3, counts));
    cr_assert(counts[0] == 3 && counts[1] == 3 && counts[2] == 1);
}

#include "io/data/mixture/blend.h"

#include "base/integer.h"
#include "base/status.h"
#include "io/data/row_sums.h"

#include <math.h>

// Each halving rounds by half a turn at most.
enum { MOST_TURNS_BEHIND = 4 };

static const double least_share = 1e-6, whole = 0x1p40;

stc_status stc_blend_init(stc_blend *blend, const double *weights, int count) {
    STC_REQUIRE(count <= STC_MOST_COMPONENTS,
                "%d sources have weights, but at most %d may; give folders of files", count,
                STC_MOST_COMPONENTS);
    double total = 0;
    for (int index = 0; index < count; index++) {
        STC_REQUIRE(weights[index] > 0 && weights[index] <= 1e30,
                    "a source's weight must be above 0 and at most 1e30, not %g", weights[index]);
        total += weights[index];
    }
    *blend = (stc_blend){.count = count};
    for (int index = 0; index < count; index++) {
        STC_REQUIRE(weights[index] / total >= least_share,
                    "the weight %g is less than a millionth of all; leave its source out",
                    weights[index]);
        blend->sums[index + 1] = blend->sums[index] + llround(weights[index] / total * whole);
    }
    return STC_OK;
}

double stc_blend_share(const stc_blend *blend, int component) {
    return (double)(blend->sums[component + 1] - blend->sums[component]) /
           (double)blend->sums[blend->count];
}

static int64_t turns_of(int64_t weight, int64_t total, int64_t places) {
    return (int64_t)(((stc_int128)places * weight + total / 2) / total);
}

stc_turn stc_blend_turn(const stc_blend *blend, int64_t place) {
    const int64_t *sums = blend->sums;
    int low = 0;
    for (int high = (int)blend->count; high - low > 1;) {
        int middle = (low + high) / 2;
        int64_t weight = sums[middle] - sums[low], total = sums[high] - sums[low];
        int64_t before = turns_of(weight, total, place);
        bool is_of_first_half = turns_of(weight, total, place + 1) > before;
        *(is_of_first_half ? &high : &low) = middle;
        place = is_of_first_half ? before : place - before;
    }
    return (stc_turn){low, place};
}

int64_t stc_blend_places_for(const stc_blend *blend, int component, int64_t turns) {
    stc_int128 places = (stc_int128)(turns + MOST_TURNS_BEHIND + 1) * blend->sums[blend->count] /
                        (blend->sums[component + 1] - blend->sums[component]);
    return places < STC_TOO_MANY ? (int64_t)places : STC_TOO_MANY;
}

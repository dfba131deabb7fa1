#include "train/plan/likeness.h"

enum { LONGEST_PERIOD = 32 };

static bool has_same_bytes(const stc_layer_price *a, const stc_layer_price *b) {
    return a->own.stored == b->own.stored && a->own.used == b->own.used &&
           a->own.summed == b->own.summed && a->own.packs == b->own.packs &&
           a->saved_for_input == b->saved_for_input && a->saved_for_weight == b->saved_for_weight &&
           a->left_for_weight == b->left_for_weight && a->scratch == b->scratch &&
           a->passed_on == b->passed_on && a[-1].passed_on == b[-1].passed_on;
}

// What a shared weight costs depends on where its other user is, so such a layer is like no other.
static bool are_interchangeable(const stc_layer_price *a, const stc_layer_price *b) {
    bool same = !a->shares_weights && !b->shares_weights && has_same_bytes(a, b);
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
        same &= a->operations[phase] == b->operations[phase] &&
                a->kernels[phase] == b->kernels[phase] && a->measured[phase] == b->measured[phase];
    return same;
}

static bool repeats(const stc_planner *planner, int layer, int period) {
    const stc_layer_price *price = &planner->prices[layer];
    return layer > period && are_interchangeable(price, price - period);
}

stc_status stc_find_likeness(const stc_planner *planner, stc_heap *heap,
                             stc_likeness *out_likeness) {
    int *since = STC_NEW(heap, int, planner->layers);
    *out_likeness = (stc_likeness){1, since};
    if (!since)
        return stc_out_of_memory();
    for (int period = 1, most = 0; period <= LONGEST_PERIOD; period++) {
        int count = 0;
        for (int layer = 0; layer < planner->layers; layer++)
            count += repeats(planner, layer, period);
        out_likeness->period = count > most ? period : out_likeness->period;
        most = count > most ? count : most;
    }
    for (int layer = 0; layer < planner->layers; layer++)
        since[layer] = repeats(planner, layer, out_likeness->period) ? since[layer - 1] : layer + 1;
    return STC_OK;
}

#include "pipe/scalars.h"

#include "base/integer.h"
#include "base/memory.h"

enum { CELL = sizeof(double) };

static int64_t moment_bytes(const stc_wiring *wiring, int moments) {
    int64_t bytes = 0;
    for (int i = 0; i < moments; i++)
        bytes += stc_round_up(wiring->moments.items[i / 2].channels * CELL, STC_ALIGNMENT);
    return bytes;
}

// Moments are vectors, which kernels want aligned.
static int64_t padded(const stc_wiring *wiring, int64_t bytes) {
    return wiring->moments.count ? stc_round_up(bytes, STC_ALIGNMENT) : bytes;
}

int64_t stc_scale_offset(int term) {
    return (int64_t)term * CELL;
}

int64_t stc_named_scalar_offset(const stc_wiring *wiring, int scalar) {
    return stc_scale_offset(wiring->terms.count) + (int64_t)scalar * CELL;
}

int64_t stc_scalar_bytes(const stc_wiring *wiring, int parts) {
    int64_t part = moment_bytes(wiring, 2 * wiring->moments.count) + (int64_t)sizeof(stc_seed) +
                   (int64_t)wiring->slots.count * CELL;
    return padded(wiring, stc_named_scalar_offset(wiring, wiring->named_scalars)) +
           parts * padded(wiring, part);
}

int64_t stc_moment_offset(const stc_wiring *wiring, int part, int moment) {
    return stc_scalar_bytes(wiring, part) + moment_bytes(wiring, moment);
}

int64_t stc_seed_offset(const stc_wiring *wiring, int part) {
    return stc_moment_offset(wiring, part, 2 * wiring->moments.count);
}

int64_t stc_loss_offset(const stc_wiring *wiring, int part, int slot) {
    return stc_seed_offset(wiring, part) + (int64_t)sizeof(stc_seed) + (int64_t)slot * CELL;
}

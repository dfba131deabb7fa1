#include "pipe/scalars.h"

#include "base/integer.h"
#include "base/memory.h"
#include "pipe/model.h"

#include <stddef.h>

enum { CELL = sizeof(double) };

// ---- A pass ----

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

int64_t stc_alarm_offset(const stc_wiring *wiring, int term) {
    return stc_scale_offset(wiring->terms.count + term);
}

int64_t stc_named_scalar_offset(const stc_wiring *wiring, int scalar) {
    return stc_alarm_offset(wiring, wiring->terms.count + scalar);
}

static int64_t part_offset(const stc_wiring *wiring, int part) {
    int64_t bytes = moment_bytes(wiring, 2 * wiring->moments.count) + (int64_t)sizeof(stc_seed);
    return padded(wiring, stc_named_scalar_offset(wiring, wiring->named_scalars)) +
           part * padded(wiring, bytes);
}

int64_t stc_moment_offset(const stc_wiring *wiring, int part, int moment) {
    return part_offset(wiring, part) + moment_bytes(wiring, moment);
}

int64_t stc_seed_offset(const stc_wiring *wiring, int part) {
    return stc_moment_offset(wiring, part, 2 * wiring->moments.count);
}

int64_t stc_loss_offset(const stc_wiring *wiring, int parts, int part, int slot) {
    return part_offset(wiring, parts) +
           (slot * stc_round_up(parts, STC_SCREENED_LOSSES) + part) * CELL;
}

int64_t stc_scalar_bytes(const stc_wiring *wiring, int parts) {
    return stc_loss_offset(wiring, parts, 0, wiring->slots.count);
}

// ---- The update ----

static stc_operand update_scalars(int64_t offset, int64_t bytes) {
    return (stc_operand){.space = STC_SPACE_UPDATE_SCALARS, .offset = offset, .bytes = bytes};
}

stc_operand stc_verdict_operand(void) {
    return update_scalars(offsetof(stc_update_scalars, verdict), sizeof(stc_update_verdict));
}

stc_operand stc_settings_operand(const stc_deployment *deployment) {
    int64_t entries = deployment->options.recording.model->parameters.count + 1;
    return update_scalars(offsetof(stc_update_scalars, settings),
                          entries * (int64_t)sizeof(stc_update_settings));
}

stc_operand stc_sums_operand(const stc_deployment *deployment, int first, int count) {
    const int64_t size = sizeof(stc_exact_sum);
    stc_operand settings = stc_settings_operand(deployment);
    return update_scalars(settings.offset + settings.bytes + first * size, count * size);
}

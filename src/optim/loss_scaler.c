#include "optim/loss_scaler.h"

#include <math.h>

static const double largest_scale = 0x1p100;

stc_loss_scaler stc_loss_scaler_of(const stc_precision *precision) {
    bool enabled = precision->parameters == STC_F16;
    return (stc_loss_scaler){.enabled = enabled,
                             .growth_steps = precision->growth_steps,
                             .scale = enabled ? precision->loss_scale : 1};
}

void stc_loss_scaler_restore(stc_loss_scaler *scaler, double scale, int good_steps) {
    if (scaler->enabled && scale > 0) {
        scaler->scale = scale;
        scaler->good_steps = (int)fmin(good_steps, scaler->growth_steps - 1);
    }
}

bool stc_loss_scaler_update(stc_loss_scaler *scaler, double grad_norm) {
    bool overflowed = !isfinite(grad_norm);
    if (!scaler->enabled || (overflowed && scaler->scale <= 1))
        return false;
    if (overflowed || ++scaler->good_steps == scaler->growth_steps) {
        scaler->scale = overflowed ? scaler->scale / 2 : fmin(2 * scaler->scale, largest_scale);
        scaler->good_steps = 0;
    }
    return overflowed;
}

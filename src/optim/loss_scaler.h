// Dynamic loss scaling, which keeps f16 gradients from underflowing. The scale halves when they
// overflow, and doubles after `growth_steps` steps in which they did not.
#ifndef STC_OPTIM_LOSS_SCALER_H
#define STC_OPTIM_LOSS_SCALER_H

#include <stagecoach/sharding.h>

typedef struct stc_loss_scaler {
    bool enabled;
    int growth_steps;
    double scale;   // 1 unless it is enabled
    int good_steps; // since the scale last changed
} stc_loss_scaler;

// The precision has been resolved.
stc_loss_scaler stc_loss_scaler_of(const stc_precision *precision);

// Goes on from a saved scale, which is 0 if that run had none.
void stc_loss_scaler_restore(stc_loss_scaler *scaler, double scale, int good_steps);

// Follows each update, and returns whether the scale is to blame for a norm that is not finite.
// Every rank has the same norm, so all keep the same scale.
bool stc_loss_scaler_update(stc_loss_scaler *scaler, double grad_norm);

#endif

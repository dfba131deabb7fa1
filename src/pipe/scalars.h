// Where things lie in the scalars of a pass:
//
//     │ scales │ named scalars │ moments, seed, losses │ moments, seed, losses │ ...
//                                       part 0                  part 1
//
// A loss, a scale and a named scalar have 8 bytes, whatever their dtype. `part` counts a replica's
// micro-batches in the order of the data.
#ifndef STC_PIPE_SCALARS_H
#define STC_PIPE_SCALARS_H

#include "pipe/wiring.h"

int64_t stc_scale_offset(int term);
int64_t stc_named_scalar_offset(const stc_wiring *wiring, int scalar);
int64_t stc_seed_offset(const stc_wiring *wiring, int part);
int64_t stc_loss_offset(const stc_wiring *wiring, int part, int slot);

// Moment 2i is the mean of slot i, and the next is its variance.
int64_t stc_moment_offset(const stc_wiring *wiring, int part, int moment);

int64_t stc_scalar_bytes(const stc_wiring *wiring, int parts);

#endif

// Cutting a list of layers into stages of even cost.
#ifndef STC_PIPE_BALANCE_H
#define STC_PIPE_BALANCE_H

#include <stagecoach/status.h>

// Gives each stage at least one layer, so that the costliest stage costs the least that it can.
// Among such cuts it takes the most even. `out_counts` has room for `stages`, which is at most
// `layers`.
STC_MUST_USE stc_status stc_balance(const double *costs, int layers, int stages, int *out_counts);

#endif

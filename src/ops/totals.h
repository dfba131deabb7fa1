// For reference kernels that keep running totals in their outputs.
#ifndef STC_OPS_TOTALS_H
#define STC_OPS_TOTALS_H

#include <stagecoach/ext/op.h>

// Runs `kernel` on outputs that start from zero. A 16-bit output would be rounded at every term, so
// the kernel gets an f32 one in its place, which is allocated here and rounded at the end.
STC_MUST_USE stc_status stc_total_outputs(const stc_call *call,
                                          stc_status (*kernel)(const stc_call *call));

#endif

// Checks that the shape rules of several ops share.
#ifndef STC_OPS_RULES_H
#define STC_OPS_RULES_H

#include <stagecoach/ext/op.h>

#include "base/status.h"

// The first `count` inputs, where present, have one real dtype.
STC_MUST_USE stc_status stc_require_real(const stc_call *call, int count);

// The input is i32 or i64.
STC_MUST_USE stc_status stc_require_indices(const stc_call *call, int input);

// The input, where present, is a vector of `length`. `what` names it in the error.
STC_MUST_USE stc_status stc_require_vector(const stc_call *call, int input, int64_t length,
                                           const char *what);

// A dropout rate is at least 0 and below 1.
STC_MUST_USE stc_status stc_require_rate(double rate);

#endif

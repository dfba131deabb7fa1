#include "ops/rules.h"

#include <inttypes.h>

stc_status stc_require_real(const stc_call *call, int count) {
    stc_dtype dtype = call->inputs[0].type.dtype;
    STC_REQUIRE(stc_dtype_is_real(dtype), "input 0 must be real");
    for (int i = 1; i < count; i++)
        STC_REQUIRE(!stc_call_has(call, i) || call->inputs[i].type.dtype == dtype,
                    "input %d must have the dtype of input 0", i);
    return STC_OK;
}

stc_status stc_require_indices(const stc_call *call, int input) {
    stc_dtype dtype = call->inputs[input].type.dtype;
    STC_REQUIRE(dtype == STC_I32 || dtype == STC_I64, "input %d must be i32 or i64", input);
    return STC_OK;
}

stc_status stc_require_vector(const stc_call *call, int input, int64_t length, const char *what) {
    stc_type type = call->inputs[input].type;
    STC_REQUIRE(!stc_call_has(call, input) || (type.axes == 1 && type.shape[0] == length),
                "the %s must be a vector of %" PRId64, what, length);
    return STC_OK;
}

stc_status stc_require_rate(double rate) {
    STC_REQUIRE(rate >= 0 && rate < 1, "the dropout rate is %g; it must be at least 0 and below 1",
                rate);
    return STC_OK;
}

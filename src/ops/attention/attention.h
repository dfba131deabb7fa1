// What the files of attention's ops share.
#ifndef STC_OPS_ATTENTION_ATTENTION_H
#define STC_OPS_ATTENTION_ATTENTION_H

#include "ops/ops.h"

enum {
    QUERY = STC_ATTENTION_QUERY,
    KEY = STC_ATTENTION_KEY,
    VALUE = STC_ATTENTION_VALUE,
    KEYS = STC_ATTENTION_RANDOM_KEYS,
    LENGTHS = STC_ATTENTION_LENGTHS,
    PAST = STC_ATTENTION_PAST,
    SLOTS = STC_ATTENTION_SLOTS,
    POSITIONS = STC_ATTENTION_POSITIONS,
    SCORE_BIAS = STC_ATTENTION_SCORE_BIAS,
    DISTANCE_BIAS = STC_ATTENTION_DISTANCE_BIAS,
    OUTPUT = STC_ATTENTION_OUTPUT,
    LOG_SUM_EXP = STC_ATTENTION_LOG_SUM_EXP,
    DOUTPUT = STC_ATTENTION_DOUTPUT,
};

// The input that holds the bias, if there is one.
static inline int stc_attention_bias_input(const stc_call *call) {
    return stc_call_has(call, SCORE_BIAS) ? SCORE_BIAS : DISTANCE_BIAS;
}

// A row's length, past or slot.
static inline int64_t stc_attention_row_number(const stc_call *call, int input, int64_t row,
                                               int64_t fallback) {
    return stc_call_has(call, input) ? ((const int32_t *)call->inputs[input].data)[row] : fallback;
}

// Checks the attributes, and the types of the forward's inputs.
STC_MUST_USE stc_status stc_attention_check_types(const stc_call *call);

// The reference kernels.
STC_MUST_USE stc_status stc_attention_reference(const stc_call *call);
STC_MUST_USE stc_status stc_attention_gradient_reference(const stc_call *call);
STC_MUST_USE stc_status stc_attention_bias_gradient_reference(const stc_call *call);

#endif

// Where each element of a result finds its operands, when those broadcast.
#ifndef STC_OPS_ELEMENTWISE_STRIDES_H
#define STC_OPS_ELEMENTWISE_STRIDES_H

#include <stagecoach/tensor.h>

#include "base/host_device.h"

enum { STC_FORMULA_OPERANDS = 3 };

// The axes are the result's, from the last to the first. Neighbours along which the same operands
// repeat are merged, so axis 0 is as long a run as there is. Along it each stride is 0 or 1.
typedef struct stc_strides {
    int axes; // at least 1
    int64_t elements;
    int64_t shape[STC_MAX_AXES];
    int64_t of[STC_FORMULA_OPERANDS][STC_MAX_AXES]; // in elements, and 0 where it repeats
} stc_strides;

// The size of the axis that lies `back` before the last, or 1 if there is none.
static inline int64_t stc_size_from_end(const stc_type *type, int back) {
    return back < type->axes ? type->shape[type->axes - 1 - back] : 1;
}

// Each operand's type broadcasts to the result's. One that is absent counts as a scalar.
static inline stc_strides stc_strides_of(stc_type result,
                                         const stc_type operands[STC_FORMULA_OPERANDS]) {
    stc_strides s = {0, 1, {1}, {{0}}};
    int64_t passed[STC_FORMULA_OPERANDS] = {1, 1, 1};
    unsigned last = ~0U;
    for (int back = 0; back < result.axes; back++) {
        int64_t size = stc_size_from_end(&result, back);
        unsigned moving = 0;
        for (int i = 0; i < STC_FORMULA_OPERANDS; i++)
            moving |= (unsigned)(stc_size_from_end(&operands[i], back) != 1) << i;
        if (size == 1)
            continue;
        for (int i = 0; i < STC_FORMULA_OPERANDS; i++) {
            if (moving != last)
                s.of[i][s.axes] = moving >> i & 1U ? passed[i] : 0;
            passed[i] *= stc_size_from_end(&operands[i], back);
        }
        if (moving != last)
            s.shape[s.axes++] = 1;
        s.shape[s.axes - 1] *= size;
        s.elements *= size;
        last = moving;
    }
    s.axes += !s.axes;
    return s;
}

// Where each operand's part of a run starts. The runs are counted through the result.
STC_HOST_DEVICE void stc_run_starts(const stc_strides *s, int64_t run,
                                    int64_t out_starts[STC_FORMULA_OPERANDS]) {
    for (int i = 0; i < STC_FORMULA_OPERANDS; i++)
        out_starts[i] = 0;
    for (int axis = 1; axis < s->axes; axis++) {
        int64_t rest = axis == s->axes - 1 ? 0 : run / s->shape[axis];
        for (int i = 0; i < STC_FORMULA_OPERANDS; i++)
            out_starts[i] += (run - rest * s->shape[axis]) * s->of[i][axis];
        run = rest;
    }
}

#endif

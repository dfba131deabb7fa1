// Computes any formula of ops/elementwise/formulas.h, a piece of the result at a time. An operand
// that repeats or is not f32 is first laid out as floats that stay in the first cache. So each
// formula needs only one loop, whatever the shapes and dtypes.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_FORMULA_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_FORMULA_H

#include "device/cpu/kernels/formula.h"
#include "device/cpu/kernels/generic/convert.h"
#include "device/cpu/kernels/generic/transcendental.h"

enum { FORMULA_PIECE = 512 };

#define NUMBER splat
#define IF choose
#define IS_NAN lanes_with_nan
#define ABS magnitude
#define SQRT square_root
#define EXP full_exponential
#define LOG full_logarithm
#define LOG1P logarithm_of_one_plus
#define POW raise_to

#define STC_COMPUTE(expression)                                                                    \
    for (int64_t i = 0; i < count; i += LANES) {                                                   \
        __attribute__((unused)) const vector a = load(x0 + i), b = load(x1 + i), c = load(x2 + i), \
                                             dy = c;                                               \
        store(y + i, (expression));                                                                \
    }

// It rounds `count` up to whole vectors.
static void compute_floats(stc_formula formula, int64_t count, const float *const *x, float *y) {
    const float p = (float)formula.p, q = (float)formula.q, *x0 = x[0], *x1 = x[1], *x2 = x[2];
    STC_SWITCH_ON_FORMULA(formula) // NOLINT(bugprone-branch-clone)
}

#undef STC_COMPUTE
#undef NUMBER
#undef IF
#undef IS_NAN
#undef ABS
#undef SQRT
#undef EXP
#undef LOG
#undef LOG1P
#undef POW

// ---- Laying out operands, and storing results ----

INLINE stc_cpu_format format_of_dtype(stc_dtype dtype) {
    return dtype == STC_BF16 ? STC_CPU_BF16 : dtype == STC_F16 ? STC_CPU_F16 : STC_CPU_F32;
}

// Like load_as and store_as.
INLINE vector load_typed(stc_dtype dtype, const void *array, int64_t index, int64_t count) {
    if (dtype != STC_U8)
        return load_as(format_of_dtype(dtype), array, index, count);
    typedef uint8_t bytes __attribute__((vector_size(LANES)));
    bytes x = {0};
    memcpy(&x, (const uint8_t *)array + index, (size_t)count);
    return __builtin_convertvector((mask)EXTEND_HALVES(__builtin_convertvector(x, halves)), vector);
}

INLINE void store_typed(stc_dtype dtype, void *array, int64_t index, int64_t count, vector x) {
    if (dtype != STC_U8) {
        store_as(format_of_dtype(dtype), array, index, count, x);
        return;
    }
    typedef uint8_t bytes __attribute__((vector_size(LANES)));
    halves narrow = (halves)TRUNCATE_WORDS((words) __builtin_convertvector(x, mask));
    bytes y = __builtin_convertvector(narrow, bytes);
    memcpy((uint8_t *)array + index, &y, (size_t)count);
}

#define WITH_DTYPE(dtype, function, ...)                                                           \
    ((dtype) == STC_F32    ? function(STC_F32, __VA_ARGS__)                                        \
     : (dtype) == STC_BF16 ? function(STC_BF16, __VA_ARGS__)                                       \
     : (dtype) == STC_F16  ? function(STC_F16, __VA_ARGS__)                                        \
                           : function(STC_U8, __VA_ARGS__))

// It may write a vector past the end.
INLINE void lay_out_run(stc_dtype dtype, const void *array, int64_t first, bool repeats,
                        int64_t count, float *floats) {
    int64_t i = 0;
    if (repeats) {
        for (vector x = splat(load_typed(dtype, array, first, 1)[0]); i < count; i += LANES)
            store(floats + i, x);
        return;
    }
    for (; i + LANES <= count; i += LANES)
        store(floats + i, load_typed(dtype, array, first + i, LANES));
    if (i < count)
        store(floats + i, load_typed(dtype, array, first + i, count - i));
}

INLINE bool is_dense(const stc_strides *s, int operand) {
    bool dense = true;
    for (int axis = 0; axis < s->axes; axis++)
        dense &= s->of[operand][axis] != 0;
    return dense;
}

// An operand's elements for `count` of the result's, from `first` on.
INLINE void lay_out(stc_dtype dtype, const stc_cpu_formula *call, int operand, int64_t first,
                    int64_t count, float *floats) {
    const stc_strides *s = &call->strides;
    const int64_t *strides = s->of[operand];
    int64_t places[STC_MAX_AXES], at = 0;
    for (int axis = 0; axis < s->axes; first /= s->shape[axis++]) {
        places[axis] = first % s->shape[axis];
        at += places[axis] * strides[axis];
    }
    for (int64_t done = 0; done < count;) {
        int64_t run = stc_min(s->shape[0] - places[0], count - done);
        lay_out_run(dtype, call->operands[operand].data, at, !strides[0], run, floats + done);
        done += run;
        at -= places[0] * strides[0];
        places[0] = 0;
        for (int axis = 1; axis < s->axes; axis++) { // on to the next run
            at += strides[axis];
            if (++places[axis] < s->shape[axis])
                break;
            at -= places[axis] * strides[axis];
            places[axis] = 0;
        }
    }
}

INLINE void store_piece(stc_dtype dtype, const float *floats, int64_t first, int64_t count,
                        void *y) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_typed(dtype, y, first + i, LANES, load(floats + i));
    if (i < count)
        store_typed(dtype, y, first + i, count - i, load(floats + i));
}

typedef struct formula_pieces {
    _Alignas(LINE_BYTES) float operands[STC_FORMULA_OPERANDS][FORMULA_PIECE + LANES];
    float y[FORMULA_PIECE];
} formula_pieces;

static const float *operand_piece(const stc_cpu_formula *call, int operand, int64_t first,
                                  int64_t count, float *floats) {
    const stc_tensor *x = &call->operands[operand];
    if (!x->data)
        return floats; // no formula that lacks an operand uses it
    bool dense = is_dense(&call->strides, operand);
    if (dense && x->type.dtype == STC_F32 && count % LANES == 0)
        return (const float *)x->data + first;
    if (dense)
        WITH_DTYPE(x->type.dtype, lay_out_run, x->data, first, false, count, floats);
    else
        WITH_DTYPE(x->type.dtype, lay_out, call, operand, first, count, floats);
    store(floats + count, splat(0));
    return floats;
}

static void formula_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_cpu_formula *call = context;
    formula_pieces pieces;
    for (int64_t first = range.begin; first < range.end; first += FORMULA_PIECE) {
        int64_t count = stc_min(FORMULA_PIECE, range.end - first);
        const float *x[STC_FORMULA_OPERANDS];
        for (int i = 0; i < STC_FORMULA_OPERANDS; i++)
            x[i] = operand_piece(call, i, first, count, pieces.operands[i]);
        bool direct = call->y.type.dtype == STC_F32 && count % LANES == 0;
        compute_floats(call->formula, count, x, direct ? (float *)call->y.data + first : pieces.y);
        if (!direct)
            WITH_DTYPE(call->y.type.dtype, store_piece, pieces.y, first, count, call->y.data);
    }
}

#endif

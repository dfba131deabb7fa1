// Trials of every formula and of its gradients, on operands that broadcast.
#include "device/cuda/kernels/families.h"

#include "ops/elementwise/elementwise.h"

#include <math.h>

static void try_one(suite *s, stc_formula formula, stc_tensor a, stc_tensor b, stc_tensor c) {
    stc_dtype dtype = b.type.dtype;
    bool real = stc_dtype_is_real(dtype);
    double noise = dtype == STC_F64 ? 0x1p-49 : real ? F32_NOISE : 0;
    if (!real && !(stc_formula_traits(formula.name) & STC_ON_INTEGERS))
        return;
    if (formula.name == STC_FORMULA_WHERE) {
        a.type.dtype = STC_U8;
        TRIAL(s, &stc_op_elementwise, &formula, {CYCLE(s, a.type, 1, 0, 0, 7, 0), b, c});
    } else if (formula.name >= STC_FORMULA_LESS) {
        TRIAL(s, &stc_op_comparison, &formula, {a, b});
    } else {
        // A result below the least normal f32 has fewer bits.
        TRIAL(s, &stc_op_elementwise, &formula, {a, b}, noise, .unit = 0x1p-126);
        for (formula.part = STC_PART_DA; real && formula.part < STC_PARTS; formula.part++)
            TRIAL(s, &stc_op_elementwise, &formula, {a, b, c}, noise, .unit = 0x1p-126);
    }
}

static void try_all(suite *s, stc_tensor a, stc_tensor b, stc_tensor c) {
    const double exponents[] = {0, 1, 2, 3, 4, -1, 0.5, -0.5, 1.5, -2.25};
    for (stc_formula_name name = 0; name < STC_FORMULA_COUNT; name++)
        if (name != STC_FORMULA_POWER)
            try_one(s, (stc_formula){.name = name, .p = 0, .q = 1}, a, b, c);
    for (int i = 0; i < STC_COUNT(exponents); i++)
        try_one(s,
                (stc_formula){.name = STC_FORMULA_POWER, .p = exponents[i], .q = exponents[i] - 1},
                a, b, c);
}

static void broadcast(suite *s, stc_type a, stc_type b, stc_type c) {
    stc_tensor x[] = {numbers(s, a), numbers(s, b), numbers(s, c)};
    const stc_formula_name names[] = {STC_FORMULA_SUBTRACT, STC_FORMULA_WHERE, STC_FORMULA_LESS};
    for (int i = 0; i < STC_COUNT(names); i++)
        try_one(s, (stc_formula){.name = names[i]}, x[0], x[1], x[2]);
    TRIAL(s, &stc_op_broadcast, &c, {x[0]});
}

void try_formulas(suite *s, stc_dtype dtype) {
    stc_type type = STC_TYPE(dtype, s->large ? 50000 : 37);
    try_all(s, numbers(s, type), numbers(s, type), numbers(s, type));
    type = STC_TYPE(dtype, 9L * 7);
    if (stc_dtype_is_real(dtype))
        try_all(s, CYCLE(s, type, 0, -0.0, 1, -1, 80, -100, INFINITY, -INFINITY, NAN),
                CYCLE(s, type, 0, 1, -1, 3, INFINITY, -INFINITY, NAN), CYCLE(s, type, 1, -0.5));

    // The last of each has the whole shape.
    broadcast(s, STC_SCALAR(dtype), STC_SCALAR(dtype), STC_SCALAR(dtype));
    broadcast(s, STC_TYPE(dtype, 1, 5), STC_TYPE(dtype, 0, 1), STC_TYPE(dtype, 0, 5));
    broadcast(s, STC_TYPE(dtype, 5, 1), STC_TYPE(dtype, 8), STC_TYPE(dtype, 5, 8));
    broadcast(s, STC_SCALAR(dtype), STC_TYPE(dtype, 2, 1), STC_TYPE(dtype, 2, 1031));
    broadcast(s, STC_TYPE(dtype, 2, 1, 2, 1, 3, 1), STC_TYPE(dtype, 3, 1, 2, 1, 5),
              STC_TYPE(dtype, 2, 3, 2, 2, 3, 5));
    if (s->large)
        broadcast(s, STC_TYPE(dtype, 8, 128, 1), STC_TYPE(dtype, 8, 1, 768),
                  STC_TYPE(dtype, 8, 128, 768));
    try_other_dtypes(s, dtype, try_formulas);
}

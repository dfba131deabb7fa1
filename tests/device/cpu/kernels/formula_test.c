#include "device/cpu/kernels/formula.h"
#include "device/cpu/kernels/rig.h"
#include "ops/elementwise/scalar.h"

#include <string.h>

typedef double real;

static double in_doubles(stc_formula formula, double a, double b, double c) {
    const double dy = c, p = formula.p, q = formula.q;
    double y = 0;
#define STC_COMPUTE(expression) y = (expression)
    STC_SWITCH_ON_FORMULA(formula) // NOLINT(bugprone-branch-clone)
    return y;
}

static void compute(test_rig *rig, stc_formula formula, const stc_tensor x[3], stc_tensor y) {
    stc_type types[] = {x[0].type, x[1].type, x[2].type};
    stc_cpu_compute(&rig->cpu, &(stc_cpu_formula){
                                   formula, stc_strides_of(y.type, types), {x[0], x[1], x[2]}, y});
}

// Within so many units in the last place, and with the sign of a zero or an infinity.
static void expect_rounded(test_rig *rig, int64_t i, float actual, double expected, double units) {
    float nearest = (float)expected;
    if (isnan(expected))
        expect_nan(rig, "y", i, actual);
    else if (isinf(nearest) || expected == 0)
        expect_same_bits(rig, "y", 1, &actual, &nearest);
    else
        expect_near(rig, "y", i, actual, expected,
                    units * ldexp(1, (int)fmax(ilogb(expected), -126) - 23));
}

enum { EDGES = 16, COUNT = EDGES * EDGES + 3001 };

// Every pair of edges, and then usual numbers and, if `wide`, any at all.
static float *operand(test_rig *rig, int step, bool wide) {
    static const float edges[EDGES] = {0,    -0.0F, 1,  -1,    0.5F, 2,        -3,        -70,
                                       -103, -110,  88, 88.7F, 100,  INFINITY, -INFINITY, NAN};
    float *x = random_floats(rig, COUNT, -4, 4);
    const uint64_t *bits = random_keys(rig, COUNT);
    for (int i = 0; i < COUNT; i++) {
        if (i < EDGES * EDGES)
            x[i] = edges[i / step % EDGES];
        else if (i % 3 == 0)
            x[i] *= 27;
        else if (i % 3 == 1 && wide)
            memcpy(&x[i], &bits[i], sizeof *x);
    }
    return x;
}

static void check(test_rig *rig, stc_formula formula, double units) {
    // In a gradient, a step on the way may overflow where the result would not.
    bool wide = formula.part == STC_PART_Y;
    stc_type type = STC_TYPE(STC_F32, COUNT);
    float *a = operand(rig, 1, wide), *b = operand(rig, EDGES, wide);
    float *c = random_floats(rig, COUNT, 0.5F, 1), *y = blank_floats(rig, COUNT);
    for (int i = 0; i < COUNT; i++)
        c[i] = formula.name == STC_FORMULA_EXP ? 1 : c[i];
    stc_tensor x[] = {{type, a}, {type, b}, {type, c}};
    compute(rig, formula, x, (stc_tensor){type, y});
    for (int i = 0; i < COUNT && rig->threads == 1; i++)
        expect_rounded(rig, i, y[i], in_doubles(formula, a[i], b[i], c[i]), units);
    compute(rig, formula, x, x[0]);
    expect_same_bits(rig, "y over a", COUNT, a, y);
}

static void check_formula(test_rig *rig) {
    stc_formula formula = {rig->index / STC_PARTS, rig->index % STC_PARTS, -1, 2};
    check(rig, formula, formula.part == STC_PART_Y ? 2.5 : 3.5);
}

Test(formula, each_is_near_its_value_in_doubles_over_the_whole_range) {
    on_every_cpu(STC_FORMULA_COUNT * STC_PARTS, check_formula);
}

static const float exponents[] = {0,     1,    2,     3,    4,    5,     -1,     -2,  -3,   0.5F,
                                  -0.5F, 0.1F, -0.7F, 1.5F, 7.3F, 1e-6F, -40.5F, 301, 3e38F};

static void check_power(test_rig *rig) {
    double p = exponents[rig->index];
    check(rig, (stc_formula){.name = STC_FORMULA_POWER, .p = p}, 2 + fmin(fabs(p), 300) / 2);
}

Test(formula, the_error_of_a_power_grows_only_with_its_exponent) {
    on_every_cpu(COUNT_OF(exponents), check_power);
}

static int64_t count_of(stc_type type) {
    int64_t count = 1;
    for (int axis = 0; axis < type.axes; axis++)
        count *= type.shape[axis];
    return count;
}

// Small whole numbers, which every dtype holds.
static void put(stc_tensor x, int64_t i, int number) {
    static const uint16_t f16[] = {0, 0x3c00, 0x4000, 0x4200}, bf16[] = {0, 0x3f80, 0x4000, 0x4040};
    if (x.type.dtype == STC_F32)
        ((float *)x.data)[i] = (float)number;
    else if (x.type.dtype == STC_U8)
        ((uint8_t *)x.data)[i] = (uint8_t)number;
    else
        ((uint16_t *)x.data)[i] = (x.type.dtype == STC_F16 ? f16 : bf16)[number];
}

static int64_t floats_of(stc_type type) {
    return (count_of(type) * (type.dtype == STC_F32 ? 4 : type.dtype == STC_U8 ? 1 : 2) + 3) / 4;
}

static int number_at(int operand, int64_t i) {
    return (int)((uint64_t)(i + 99L * operand) * 0x9e3779b97f4a7c15U >> 62);
}

static int64_t source_of(stc_type from, stc_type to, int64_t i) {
    int64_t at = 0, stride = 1;
    for (int axis = to.axes - 1; axis >= 0; i /= to.shape[axis--]) {
        at += i % to.shape[axis] % from.shape[axis] * stride;
        stride *= from.shape[axis];
    }
    return at;
}

static void check_broadcast(test_rig *rig) {
    static const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16, STC_U8};
    static const int64_t shapes[][3] = {{2, 3, 5}, {3, 7, 32}, {2, 2, 531}, {61, 130, 9}};
    const int64_t *shape = shapes[rig->index % 31 ? rig->index / 4 % 3 : 3];
    stc_type type = STC_TYPE(dtypes[rig->index % 4], shape[0], shape[1], shape[2]);
    stc_tensor x[3];
    for (int k = 0; k < 3; k++) {
        x[k].type = type;
        x[k].type.dtype = k ? type.dtype : STC_U8;
        for (int axis = 0; axis < 3; axis++)
            if (number_at(k, 3 * rig->index + axis) < 2)
                x[k].type.shape[axis] = 1;
        x[k].data = blank_floats(rig, floats_of(x[k].type));
        for (int64_t i = 0; i < count_of(x[k].type); i++)
            put(x[k], i, number_at(k, i));
    }
    stc_tensor y = {type, blank_floats(rig, floats_of(type))};
    stc_tensor expected = {type, blank_floats(rig, floats_of(type))};
    for (int64_t i = 0; i < count_of(type); i++) {
        int k = number_at(0, source_of(x[0].type, type, i)) ? 1 : 2;
        put(expected, i, number_at(k, source_of(x[k].type, type, i)));
    }
    compute(rig, (stc_formula){.name = STC_FORMULA_WHERE}, x, y);
    expect_same_bits(rig, "y", floats_of(type), y.data, expected.data);
}

Test(formula, operands_of_any_dtype_repeat_along_any_axes) {
    on_every_cpu(96, check_broadcast);
}

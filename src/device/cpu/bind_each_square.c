// The binding of the exact sum of squares. An f32 is a 24-bit integer times a power of two. So the
// squares of those with one exponent add up exactly as integers, in a bin for that exponent.
#include "device/cpu/binding.h"

#include "device/cpu/kernels/isa.h"
#include "ops/update/grad_norm.h"

enum {
    FRACTION_BITS = 23,
    NOT_FINITE = 255, // the last exponent
    UNIT_EXPONENT = 127 + FRACTION_BITS,

    // Neighbours often share an exponent, and would wait for one another in one bin.
    TABLES = 4,
    BLOCK = TABLES << 16, // a bin holds 2^16 squares of 48 bits
};

static void add_to_bin(uint64_t *bins, const float *x) {
    uint32_t bits = 0;
    memcpy(&bits, x, sizeof bits);
    uint32_t exponent = bits >> FRACTION_BITS & NOT_FINITE;
    uint64_t significand = (bits & ((1U << FRACTION_BITS) - 1)) | (uint32_t)(exponent != 0)
                                                                      << FRACTION_BITS;
    bins[exponent] += significand * significand;
}

static void add_block(const float *x, int64_t count, stc_exact_sum *sum) {
    uint64_t bins[TABLES][NOT_FINITE + 1] = {{0}};
    int64_t i = 0;
    for (; i + TABLES <= count; i += TABLES) {
#pragma GCC unroll 4
        for (int table = 0; table < TABLES; table++)
            add_to_bin(bins[table], x + i + table);
    }
    for (; i < count; i++)
        add_to_bin(bins[i % TABLES], x + i);

    bool finite = true;
    for (int table = 0; table < TABLES; table++) {
        finite &= !bins[table][NOT_FINITE];
        for (int exponent = 0; exponent < NOT_FINITE; exponent++) {
            uint64_t bin = bins[table][exponent];
            int scale = 2 * ((exponent ? exponent : 1) - UNIT_EXPONENT);
            for (; bin; bin >>= STC_LIMB_BITS, scale += STC_LIMB_BITS)
                stc_exact_sum_add(sum, ldexp((uint32_t)bin, scale));
        }
    }
    for (i = 0; !finite && i < count; i++)
        sum->not_finite += isfinite(x[i]) ? 0 : 1;
}

typedef struct squares_args {
    const float *x;
    stc_exact_sum *sum;
} squares_args;

// The sum is integers, so the order in which the workers add to it does not show.
static void squares_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const squares_args *args = context;
    stc_exact_sum own = {0};
    for (int64_t first = range.begin; first < range.end; first += BLOCK)
        add_block(args->x + first, stc_min(BLOCK, range.end - first), &own);
    for (int i = 0; i < STC_EXACT_LIMBS; i++)
        if (own.limbs[i])
            __atomic_fetch_add(&args->sum->limbs[i], own.limbs[i], __ATOMIC_RELAXED);
    __atomic_fetch_add(&args->sum->not_finite, own.not_finite, __ATOMIC_RELAXED);
}

static stc_status add_each_square(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_segment *segment = call->attributes;
    squares_args args = {stc_array_at(&call->inputs[2], segment->first).data, call->inputs[1].data};
    if (stc_settings_of(call)->idle == 0)
        stc_cpu_share(cpu, squares_kernel, &args, segment->count, 2, 1);
    stc_exact_sum_carry(args.sum);
    return STC_OK;
}

const stc_binding stc_each_square_bindings[] = {
    {.op = &stc_op_add_each_square, .run = add_each_square, .f32_input = 2},
    {0},
};

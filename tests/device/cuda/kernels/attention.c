// Trials of attention and its gradient.
#include "device/cuda/kernels/families.h"

#include "ops/ops.h"

#include <math.h>

enum { QUERY, KEY, VALUE };

typedef struct form {
    int64_t rows, queries, sources; // with no sources, all three operands are packed into one
    int heads, key_heads, head_size;
    bool causal;
    double dropout;
    double sharpness; // the deviation of the scores, or 0 for 1.5
} form;

// Probabilities and their gradients are rounded to 16 bits on their way into the tensor cores.
static trial trial_of(suite *s, stc_dtype dtype, form f) {
    double sharpness = f.sharpness > 0 ? f.sharpness : 1.5;
    stc_attention_options *options = zeros(s, STC_TYPE(STC_U8, sizeof *options)).data;
    *options = (stc_attention_options){.heads = f.heads,
                                       .key_heads = f.key_heads,
                                       .causal = f.causal,
                                       .scale = sharpness / sqrt(f.head_size),
                                       .dropout = f.dropout};
    trial t = {
        .op = &stc_op_attention,
        .attributes = options,
        .noise = 4 * sharpness * F32_NOISE,
        .inner_rounding = dtype == STC_BF16 ? 0x1p-7 : 0x1p-10,
        .unit = 1,
    };
    int64_t size = f.head_size, packed_heads = f.sources ? 0 : 2 * f.key_heads;
    t.inputs[QUERY] =
        numbers(s, STC_TYPE(dtype, f.rows, f.queries, (f.heads + packed_heads) * size));
    for (int i = KEY; f.sources && i <= VALUE; i++)
        t.inputs[i] = numbers(s, STC_TYPE(dtype, f.rows, f.sources, f.key_heads * size));
    if (f.dropout > 0)
        t.inputs[STC_ATTENTION_RANDOM_KEYS] = random_bits(s, STC_TYPE(STC_I64, f.rows));
    return t;
}

static void try_both_ways(suite *s, trial t) {
    run_trial(s, &t);
    stc_call forward = reference_call(s, &t);
    const stc_attention_options *options = t.attributes;
    t.op = &stc_op_attention_gradient;
    t.inputs[STC_ATTENTION_OUTPUT] = forward.outputs[0];
    t.inputs[STC_ATTENTION_LOG_SUM_EXP] = forward.outputs[1];
    t.inputs[STC_ATTENTION_DOUTPUT] = numbers(s, forward.outputs[0].type);
    t.unit = 1 + options->scale * sqrt((double)stc_attention_shape_of(&forward).head_size);
    run_trial(s, &t);
}

static void try_forms(suite *s, stc_dtype dtype, const form *forms, int count) {
    for (int i = 0; i < count; i++)
        try_both_ways(s, trial_of(s, dtype, forms[i]));
}

void try_attention(suite *s, stc_dtype dtype) {
    // Each width of tile, full and partial, over more than one step and more than one block.
    static const form forms[] = {
        {0, 3, 0, 2, 1, 4, .causal = true},
        {2, 0, 3, 2, 1, 4, .causal = false},
        {1, 1, 0, 1, 1, 1, .causal = true},
        {3, 5, 0, 4, 2, 3, .causal = true, .dropout = 0.3},
        {1, 133, 0, 1, 1, 6, .causal = true, .sharpness = 30},
        {1, 67, 70, 2, 1, 10, .causal = false, .dropout = 0.2},
        {1, 20, 140, 1, 1, 8, .causal = true},
        {1, 66, 0, 1, 1, 64, .causal = true},
        {1, 3, 34, 2, 2, 72, .causal = false},
        {1, 33, 0, 1, 1, 128, .causal = true},
        {1, 5, 18, 1, 1, 131, .causal = true, .dropout = 0.2},
        {1, 17, 33, 1, 1, 256, .causal = true},
    };
    static const form large_forms[] = {
        {1, 384, 0, 2, 2, 64, .causal = true},
        {1, 1024, 0, 1, 1, 64, .causal = true, .dropout = 0.1},
        {1, 200, 200, 4, 2, 128, .causal = true},
        {2, 130, 260, 2, 2, 80, .causal = false},
        {1, 150, 0, 2, 1, 256, .causal = true},
    };
    try_forms(s, dtype, forms, STC_COUNT(forms));
    if (s->large)
        try_forms(s, dtype, large_forms, STC_COUNT(large_forms));
}

// What lies beyond a row's length may be anything, and must not be read.
static void spoil_from(const trial *t, int64_t slot, int64_t length) {
    const int64_t *shape = t->inputs[KEY].type.shape;
    for (int64_t i = (slot * shape[1] + length) * shape[2]; i < (slot + 1) * shape[1] * shape[2];
         i++) {
        stc_tensor_set(&t->inputs[KEY], i, NAN);
        stc_tensor_set(&t->inputs[VALUE], i, NAN);
    }
}

static void try_lengths(suite *s, stc_dtype dtype, bool causal) {
    trial t = trial_of(s, dtype, (form){4, 18, 70, 2, 1, 8, causal, .dropout = causal ? 0 : 0.25});
    stc_tensor lengths = CYCLE(s, STC_TYPE(STC_I32, 4), 70, 0, 64, 7);
    t.inputs[STC_ATTENTION_LENGTHS] = lengths;
    if (causal)
        t.inputs[STC_ATTENTION_PAST] = CYCLE(s, lengths.type, 0, 3, 55, 70);
    for (int64_t row = 0; row < 4; row++)
        spoil_from(&t, row, causal && row == 0 ? 18 : (int64_t)stc_tensor_get(&lengths, row));
    try_both_ways(s, t);
}

// Each past puts the edge of the mask one key from where a warp may skip a step, or its masking.
static void try_mask_edges(suite *s, stc_dtype dtype) {
    trial t = trial_of(s, dtype, (form){5, 34, 66, 1, 1, 2, .causal = true});
    t.inputs[STC_ATTENTION_PAST] = CYCLE(s, STC_TYPE(STC_I32, 5), 1, 14, 17, 49, 62);
    try_both_ways(s, t);
}

// Rows of a batch share a cache of five, which is written only as far as they have come.
static void try_cache(suite *s, stc_dtype dtype, int64_t queries) {
    trial t = trial_of(s, dtype, (form){5, 1, 90, 2, 1, 16, .causal = true});
    stc_type per_row = STC_TYPE(STC_I32, 3);
    const double slots[] = {4, 0, 2}, pasts[] = {0, 64, 85};
    t.inputs[QUERY] = numbers(s, STC_TYPE(dtype, 3, queries, 32));
    t.inputs[STC_ATTENTION_SLOTS] = cycle(s, per_row, slots, 3);
    t.inputs[STC_ATTENTION_PAST] = cycle(s, per_row, pasts, 3);
    for (int row = 0; row < 3; row++)
        spoil_from(&t, (int64_t)slots[row], (int64_t)pasts[row] + queries);
    run_trial(s, &t);

    t.faults = true;
    for (int input = STC_ATTENTION_LENGTHS; queries == 1 && input <= STC_ATTENTION_SLOTS; input++) {
        trial wrong = t;
        wrong.inputs[input] = CYCLE(s, per_row, 1, input == STC_ATTENTION_SLOTS ? 5 : 91, 1);
        run_trial(s, &wrong);
        wrong.inputs[input] = CYCLE(s, per_row, 1, 1, -1);
        run_trial(s, &wrong);
    }
}

void try_ragged_attention(suite *s, stc_dtype dtype) {
    try_lengths(s, dtype, false);
    try_lengths(s, dtype, true);
    try_mask_edges(s, dtype);
    try_cache(s, dtype, 1);
    try_cache(s, dtype, 5);
}

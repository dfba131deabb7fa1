// Trials of attention and its gradients.
#include "device/cuda/kernels/families.h"

#include "ops/ops.h"

#include <math.h>

enum { QUERY, KEY, VALUE };

typedef struct form {
    int64_t rows, queries, sources; // with no sources, all three operands are packed into one
    int heads, key_heads, head_size;
    bool causal, keyed_by_query;
    double dropout;
    double sharpness; // the deviation of the scores, or 0 for 1.5
    int64_t window;
    double soft_cap;
    int64_t most, longest;
} form;

// The padding between their fields stays zero, as it is in a graph.
static const stc_attention_attributes *attributes_of(suite *s, form f, double sharpness) {
    stc_attention_attributes *attributes = zeros(s, STC_TYPE(STC_U8, sizeof *attributes)).data;
    stc_attention_options *options = &attributes->options;
    options->heads = f.heads;
    options->key_heads = f.key_heads;
    options->causal = f.causal;
    options->scale = sharpness / sqrt(f.head_size);
    options->dropout = f.dropout;
    options->soft_cap = f.soft_cap;
    options->window = f.window;
    attributes->most = f.most;
    attributes->longest = f.longest;
    return attributes;
}

// Probabilities and their gradients are rounded to 16 bits on their way into the tensor cores.
static trial trial_of(suite *s, stc_dtype dtype, form f) {
    double sharpness = f.sharpness > 0 ? f.sharpness : 1.5;
    trial t = {
        .op = &stc_op_attention,
        .attributes = attributes_of(s, f, sharpness),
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
        t.inputs[STC_ATTENTION_RANDOM_KEYS] =
            random_bits(s, f.keyed_by_query ? STC_TYPE(STC_I64, f.rows, f.queries, f.heads)
                                            : STC_TYPE(STC_I64, f.rows));
    return t;
}

// Fills each row of (B, T, C) with NaN from its length on.
static void spoil_padding(const stc_tensor *tensor, const stc_tensor *lengths) {
    const int64_t *shape = tensor->type.shape;
    for (int64_t i = 0; tensor->data && i < shape[0] * shape[1] * shape[2]; i++)
        if ((double)(i / shape[2] % shape[1]) >= stc_tensor_get(lengths, i / shape[2] / shape[1]))
            stc_tensor_set(tensor, i, NAN);
}

static void try_both_ways(suite *s, trial t) {
    run_trial(s, &t);
    stc_call forward = reference_call(s, &t);
    const stc_attention_options *options = t.attributes;
    stc_attention_shape shape = stc_attention_shape_of(&forward);
    t.op = &stc_op_attention_gradient;
    t.inputs[STC_ATTENTION_OUTPUT] = forward.outputs[0];
    t.inputs[STC_ATTENTION_LOG_SUM_EXP] = forward.outputs[1];
    t.inputs[STC_ATTENTION_DOUTPUT] = numbers(s, forward.outputs[0].type);
    if (t.inputs[STC_ATTENTION_POSITIONS].data && t.inputs[STC_ATTENTION_LENGTHS].data)
        spoil_padding(&t.inputs[STC_ATTENTION_DOUTPUT], &t.inputs[STC_ATTENTION_LENGTHS]);
    t.unit = 1 + options->scale * sqrt((double)shape.head_size);
    run_trial(s, &t);
    if (!t.inputs[STC_ATTENTION_SCORE_BIAS].data && !t.inputs[STC_ATTENTION_DISTANCE_BIAS].data)
        return;
    t.op = &stc_op_attention_bias_gradient;
    t.inner_rounding = 0;
    t.unit = sqrt((double)shape.head_size); // that of dy · value
    if (t.inputs[STC_ATTENTION_DISTANCE_BIAS].data)
        t.unit *= sqrt((double)(shape.rows * shape.queries));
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
        {2, 9, 0, 2, 1, 8, .causal = true, .dropout = 0.3, .keyed_by_query = true},
        // Groups whose heads get blocks of their own in the gradient.
        {2, 3, 130, 10, 2, 6, .causal = true, .dropout = 0.2},
        {1, 2, 129, 5, 1, 131, .causal = false},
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
    trial packed = trial_of(s, dtype, (form){3, 12, 0, 4, 2, 8, .causal = false});
    packed.inputs[STC_ATTENTION_LENGTHS] = CYCLE(s, STC_TYPE(STC_I32, 3), 0, 12, 5);
    try_both_ways(s, packed);
    try_lengths(s, dtype, false);
    try_lengths(s, dtype, true);
    try_mask_edges(s, dtype);
    try_cache(s, dtype, 1);
    try_cache(s, dtype, 5);
}

// ---- Documents ----

// `sizes` has the documents of each row, and then a 0. What follows them in a row is padding, in
// which every operand is spoiled. Only rows that all are full go without lengths.
static trial with_documents(suite *s, stc_dtype dtype, form f, const int *sizes) {
    trial t = trial_of(s, dtype, f);
    stc_tensor positions = CYCLE(s, STC_TYPE(STC_I32, f.rows, f.queries), INT32_MAX, INT32_MIN);
    stc_tensor lengths = zeros(s, STC_TYPE(STC_I32, f.rows));
    t.inputs[STC_ATTENTION_POSITIONS] = positions;
    for (int64_t row = 0; row < f.rows; row++, sizes++) {
        int32_t *length = (int32_t *)lengths.data + row;
        for (; *sizes; sizes++)
            for (int position = 0; position < *sizes; position++)
                stc_tensor_set(&positions, row * f.queries + (*length)++, position);
        if (*length < f.queries)
            t.inputs[STC_ATTENTION_LENGTHS] = lengths;
    }
    for (int input = QUERY; input <= VALUE; input++)
        spoil_padding(&t.inputs[input], &lengths);
    return t;
}

#define DOCUMENTS(s, dtype, f, ...) with_documents((s), (dtype), (f), (const int[]){__VA_ARGS__, 0})

static void try_bad_documents(suite *s, stc_dtype dtype) {
    const form f = {2, 140, 0, 1, 1, 8, .causal = true, .most = 3, .longest = 70};
    trial sound = DOCUMENTS(s, dtype, f, 2, 0, 5, 70, 60);
    const struct {
        int64_t token;
        double position;
    } mistakes[] = {{0, 1}, {4, -1}, {5, INT32_MAX}, {30, INT32_MIN}, {75, 70}, {134, 0}};
    sound.faults = true;
    for (int i = 0; i < STC_COUNT(mistakes); i++) {
        trial t = sound;
        stc_tensor *positions = &t.inputs[STC_ATTENTION_POSITIONS];
        *positions = copy_of(s, *positions);
        stc_tensor_set(positions, f.queries + mistakes[i].token, mistakes[i].position);
        run_trial(s, &t);
    }
    sound.inputs[STC_ATTENTION_LENGTHS] = CYCLE(s, STC_TYPE(STC_I32, 2), 2, 141);
    run_trial(s, &sound);
}

// Blocks of 512 tokens find a row's documents. One document begins with a block, one covers a whole
// block, and the last block has no token.
static void try_documents_across_blocks(suite *s, stc_dtype dtype) {
    form f = {1, 2050, 0, 1, 1, 1, .causal = false, .window = 3, .most = 6};
    trial t = DOCUMENTS(s, dtype, f, 500, 12, 1, 510, 520, 9);
    run_trial(s, &t);
    t.faults = true;
    stc_tensor_set(&t.inputs[STC_ATTENTION_POSITIONS], 1024, 7);
    run_trial(s, &t);

    // In a row this long, a thread has two tokens.
    f = (form){1, 8200, 0, 1, 1, 1, .causal = false, .window = 3};
    t = DOCUMENTS(s, dtype, f, 1023, 1, 1, 1, 1, 4000, 3173);
    run_trial(s, &t);
}

// Those with bounds and without dropout are for cuDNN too, which takes a single one as a dense row.
static void try_large_documents(suite *s, stc_dtype dtype) {
    form f = {1, 1100, 1100, 4, 2, 128, .causal = true, .most = 11, .longest = 520};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 129, 1, 520, 64, 2, 300));
    f = (form){2, 700, 0, 3, 3, 64, .causal = false, .most = 3, .longest = 700};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 700, 0, 192, 7, 260));
    f = (form){1, 900, 900, 2, 1, 64, .causal = true, .window = 200, .most = 2, .longest = 900};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 150, 733));
    f = (form){2, 600, 0, 4, 2, 128, .causal = true, .most = 1, .longest = 600};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 600, 0, 257));
    f = (form){1, 5000, 0, 1, 1, 8, .causal = true, .dropout = 0.1, .keyed_by_query = true};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 999, 1000, 1, 1001, 998, 3, 990));
}

// Documents begin on both sides of the edges of a warp, a step and a block.
void try_documents(suite *s, stc_dtype dtype) {
    form f = {3, 150, 150, 2, 1, 8, .causal = true, .most = 6, .longest = 80};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 15, 1, 1, 47, 80, 6, 0, 0, 65, 63, 2));
    f = (form){2, 134, 0, 1, 1, 16, .causal = false, .most = 3, .longest = 134};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 63, 66, 5, 0, 134));
    f = (form){1, 100, 0, 2, 1, 3, .causal = false, .dropout = 0.3, .keyed_by_query = true};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 17, 70, 3));
    f = (form){1, 50, 50, 1, 1, 130, .causal = true, .dropout = 0.3};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 31, 2, 16));
    f = (form){3, 21, 0, 2, 1, 8, .causal = true, .most = 1, .longest = 21};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 21, 0, 0, 5));
    // Each head gets blocks of its own. Mild scores keep five heads' roundings within the bound.
    f = (form){1, 140, 0, 5, 1, 4, .causal = true, .sharpness = 0.7};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 60, 9, 40));
    f = (form){2, 0, 0, 1, 1, 8, .causal = true};
    try_both_ways(s, DOCUMENTS(s, dtype, f, 0));
    try_bad_documents(s, dtype);
    if (dtype == STC_F32)
        try_documents_across_blocks(s, dtype);
    if (s->large)
        try_large_documents(s, dtype);
}

// ---- Windows ----

void try_sliding_windows(suite *s, stc_dtype dtype) {
    static const form forms[] = {
        {1, 200, 0, 1, 1, 8, .causal = true, .window = 82},
        {1, 150, 150, 2, 1, 8, .causal = false, .window = 49},
        {1, 70, 0, 1, 1, 8, .causal = true, .window = 1},
        {1, 20, 140, 1, 1, 72, .causal = true, .window = 33, .dropout = 0.2},
        {1, 90, 10, 1, 1, 4, .causal = false, .window = 5}, // most queries see nothing
        {1, 9, 0, 1, 1, 8, .causal = false, .window = INT32_MAX},
    };
    static const form large_forms[] = {
        {2, 600, 600, 4, 2, 128, .causal = true, .window = 256},
        {1, 1100, 0, 2, 2, 64, .causal = false, .window = 65},
    };
    try_forms(s, dtype, forms, STC_COUNT(forms));
    if (s->large)
        try_forms(s, dtype, large_forms, STC_COUNT(large_forms));

    trial t = trial_of(s, dtype, (form){3, 18, 100, 1, 1, 8, .causal = true, .window = 7});
    t.inputs[STC_ATTENTION_LENGTHS] = CYCLE(s, STC_TYPE(STC_I32, 3), 100, 70, 3);
    t.inputs[STC_ATTENTION_PAST] = CYCLE(s, STC_TYPE(STC_I32, 3), 82, 60, 0);
    try_both_ways(s, t);
    for (int causal = 0; causal < 2; causal++) {
        form f = {1, 120, 0, 1, 1, 8, causal, .window = 18, .most = 3, .longest = 90};
        try_both_ways(s, DOCUMENTS(s, dtype, f, 10, 90, 19));
    }
}

// ---- A soft cap and a bias ----

static trial with_scores(suite *s, trial t, int64_t rows, int64_t heads) {
    int64_t queries = t.inputs[QUERY].type.shape[1];
    int64_t sources = t.inputs[KEY].data ? t.inputs[KEY].type.shape[1] : queries;
    t.inputs[STC_ATTENTION_SCORE_BIAS] =
        numbers(s, STC_TYPE(t.inputs[QUERY].type.dtype, rows, heads, queries, sources));
    return t;
}

static trial with_table(suite *s, trial t, int64_t reach) {
    const stc_attention_options *options = t.attributes;
    t.inputs[STC_ATTENTION_DISTANCE_BIAS] =
        numbers(s, STC_TYPE(t.inputs[QUERY].type.dtype, 2 * reach + 1, options->heads));
    return t;
}

static void try_score_biases(suite *s, stc_dtype dtype) {
    form f = {2, 7, 9, 2, 1, 4, .causal = false};
    for (int axes = 0; axes < 4; axes++)
        try_both_ways(s, with_scores(s, trial_of(s, dtype, f), 1 + axes / 2, 1 + axes % 2));
    f = (form){1, 35, 0, 1, 1, 130, .causal = true, .dropout = 0.2, .soft_cap = 2};
    try_both_ways(s, with_scores(s, trial_of(s, dtype, f), 1, 1));
    f = (form){2, 70, 0, 1, 1, 8, .causal = false};
    try_both_ways(s, with_scores(s, DOCUMENTS(s, dtype, f, 3, 66, 0, 20), 1, 1));

    // One query sees nothing, and the next nothing until its last step.
    trial t = with_scores(s, trial_of(s, dtype, (form){1, 3, 70, 1, 1, 4, .causal = false}), 1, 1);
    for (int64_t i = 0; i < 70 + 66; i++)
        stc_tensor_set(&t.inputs[STC_ATTENTION_SCORE_BIAS], i, -INFINITY);
    try_both_ways(s, t);
}

static void try_distance_biases(suite *s, stc_dtype dtype) {
    form f = {1, 70, 0, 2, 1, 4, .causal = false};
    try_both_ways(s, with_table(s, trial_of(s, dtype, f), 5));
    f = (form){2, 21, 5, 1, 1, 72, .causal = false, .soft_cap = 1};
    try_both_ways(s, with_table(s, trial_of(s, dtype, f), 100));
    try_both_ways(s, with_table(s, trial_of(s, dtype, f), 0));
    f = (form){1, 80, 0, 1, 1, 8, .causal = true, .dropout = 0.2, .window = 30};
    try_both_ways(s, with_table(s, DOCUMENTS(s, dtype, f, 9, 60, 5), 20));

    trial t = with_table(s, trial_of(s, dtype, (form){3, 5, 70, 1, 1, 4, .causal = true}), 66);
    t.inputs[STC_ATTENTION_PAST] = CYCLE(s, STC_TYPE(STC_I32, 3), 0, 33, 70);
    try_both_ways(s, t);
}

void try_biased_attention(suite *s, stc_dtype dtype) {
    static const form capped[] = {
        {1, 70, 0, 2, 1, 8, .causal = true, .sharpness = 4, .soft_cap = 3},
        {1, 5, 19, 1, 1, 8, .causal = false, .dropout = 0.2, .soft_cap = 1e30},
    };
    try_forms(s, dtype, capped, STC_COUNT(capped));
    try_score_biases(s, dtype);
    try_distance_biases(s, dtype);
    if (!s->large)
        return;
    form gemma = {
        1, 300, 300, 2, 1, 256, .causal = true, .sharpness = 20, .window = 128, .soft_cap = 50};
    form t5 = {2, 300, 300, 3, 3, 64, .causal = false, .dropout = 0.1};
    try_both_ways(s, trial_of(s, dtype, gemma));
    try_both_ways(s, with_table(s, trial_of(s, dtype, t5), 128));
    try_both_ways(s, with_scores(s, trial_of(s, dtype, t5), 1, 3));
}

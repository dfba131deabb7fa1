// Attention's kernels under documents, windows, a soft cap and a bias.
#include "base/random.h"
#include "device/cpu/kernels/attention_example.h"

#include <stdlib.h>

enum { MOST_ROWS = 2, MOST_TOKENS = 300 };

typedef struct row_numbers {
    int32_t lengths[MOST_ROWS], past[MOST_ROWS], positions[MOST_ROWS * MOST_TOKENS];
} row_numbers;

typedef struct dice {
    uint64_t key;
    uint32_t rolls;
} dice;

static int64_t roll(dice *d, int64_t sides) {
    return stc_random_bits(d->key, d->rolls++) % sides;
}

// Within 1 of the edge of a strip, a vector, a tile, a chunk or a block.
static int64_t roll_size(dice *d, int64_t most) {
    static const int64_t edges[] = {2, 4, 8, 16, 32, 48, 64, 64, 85, 128, 192, 256};
    int64_t size = most + 1;
    while (size > most) {
        size = edges[roll(d, COUNT_OF(edges))];
        size += roll(d, 3) - 1;
    }
    return size;
}

// The padding gets positions that would lead far outside the arrays if they were used.
static void roll_documents(dice *d, stc_cpu_attention *a, row_numbers *numbers) {
    for (int64_t b = 0; b < a->rows; b++) {
        int64_t length = a->lengths ? a->lengths[b] : a->queries;
        for (int64_t t = 0, start = 0, end = 0; t < a->queries; t++) {
            if (t == end) {
                start = t;
                end += roll_size(d, MOST_TOKENS);
            }
            numbers->positions[b * a->queries + t] = t < length ? (int32_t)(t - start) : INT32_MAX;
        }
    }
    a->positions = numbers->positions;
}

static void roll_rows(dice *d, stc_cpu_attention *a, row_numbers *numbers, bool has_documents) {
    for (int64_t b = 0; b < a->rows; b++) {
        numbers->lengths[b] = roll(d, 8) ? (int32_t)(a->sources - roll(d, a->sources) / 2) : 0;
        numbers->past[b] = (int32_t)roll(d, a->sources + 1);
    }
    a->lengths = roll(d, 2) ? numbers->lengths : NULL;
    if (has_documents)
        roll_documents(d, a, numbers);
    else if (a->causal && (a->sources < a->queries || roll(d, 2)))
        a->past = numbers->past;
}

static void roll_scores(dice *d, test_rig *rig, example *made) {
    stc_cpu_attention *a = &made->attention;
    a->window = roll(d, 2) ? roll_size(d, 130) : 0;
    a->soft_cap = roll(d, 3) ? 0 : 0.5F + (float)roll(d, 4);
    if (a->keys && roll(d, 2)) {
        a->keys = random_keys(rig, a->rows * a->queries * a->heads);
        a->has_query_keys = true;
    }
    int64_t kind = roll(d, 3), rows = roll(d, 2) ? a->rows : 1, heads = roll(d, 2) ? a->heads : 1;
    if (kind == 1)
        add_score_bias(rig, made, rows, heads);
    if (kind == 2)
        add_distance_bias(rig, made, roll_size(d, MOST_TOKENS) - 1);
}

static void check_random(test_rig *rig) {
    static const int64_t heads[][2] = {{1, 1}, {2, 2}, {3, 1}, {4, 2}, {5, 1}};
    static const int64_t head_sizes[] = {3, 8, 16, 17, 5, 33};
    dice d = {stc_random_derive(16, rig->index), 0};
    const bool has_documents = rig->index % 2, causal = rig->index / 2 % 2;
    const int64_t *h = heads[roll(&d, COUNT_OF(heads))];
    int64_t size[6] = {1 + roll(&d, MOST_ROWS), [3] = h[0], h[1]};
    size[1] = roll_size(&d, MOST_TOKENS) + (has_documents ? roll(&d, 40) : 0);
    size[2] = has_documents || roll(&d, 2) ? size[1] : roll_size(&d, MOST_TOKENS);
    size[5] = head_sizes[roll(&d, COUNT_OF(head_sizes))];
    example made = make_example(rig, size, causal, roll(&d, 3) ? 0 : 0.3);
    row_numbers numbers;
    roll_rows(&d, &made.attention, &numbers, has_documents);
    roll_scores(&d, rig, &made);
    run_passes(rig, &made);
    if (rig->threads == 1)
        expect_reference(rig, &made);
}

Test(attention, any_mix_of_masks_cap_and_bias_agrees_with_double_precision) {
    on_every_cpu(64, check_random);
}

// ---- Documents ----

static const int64_t document_lengths[] = {37, 1, 130, 64, 9};
enum { DOCUMENT_TOKENS = 241, PADDED_TOKENS = 250 };

static example make_documents(test_rig *rig, row_numbers *numbers) {
    const int64_t size[6] = {1, PADDED_TOKENS, PADDED_TOKENS, 3, 1, 18};
    example made = make_example(rig, size, rig->index % 2, 0.2);
    stc_cpu_attention *a = &made.attention;
    *numbers = (row_numbers){.lengths = {DOCUMENT_TOKENS}};
    for (int64_t i = 0, t = 0; i < COUNT_OF(document_lengths); i++)
        for (int32_t position = 0; position < document_lengths[i]; position++)
            numbers->positions[t++] = position;
    a->lengths = numbers->lengths;
    a->positions = numbers->positions;
    a->keys = random_keys(rig, PADDED_TOKENS * a->heads);
    a->has_query_keys = true;
    a->window = rig->index / 2 % 2 ? 50 : 0;
    return made;
}

// The same numbers, with one document as the whole of a row, and outputs of its own.
static example document_alone(test_rig *rig, example made, int64_t start, int64_t length) {
    stc_cpu_attention *a = &made.attention;
    const int64_t width = a->heads * a->head_size;
    a->queries = a->sources = length;
    a->lengths = a->positions = NULL;
    a->keys += start * a->heads;
    a->query += start * a->query_stride;
    a->key = (const float *)a->key + start * a->key_stride;
    a->value = (const float *)a->value + start * a->key_stride;
    made.doutput += start * width;
    a->output = blank_floats(rig, length * width);
    a->log_sum_exp = blank_floats(rig, length * a->heads);
    made.dquery = blank_floats(rig, length * a->query_stride);
    made.dkey = blank_floats(rig, length * a->key_stride);
    made.dvalue = made.dkey + a->head_size;
    return made;
}

static void spoil(const void *array, int64_t first, int64_t end, int64_t stride, int64_t count) {
    for (int64_t i = first * stride; i < end * stride && i < count; i++)
        ((float *)array)[i] = NAN;
}

static void spoil_tokens(const example *made, int64_t first, int64_t end) {
    const stc_cpu_attention *a = &made->attention;
    spoil(a->query, first, end, a->query_stride, made->query_count);
    spoil(a->key, first, end, a->key_stride, made->key_count);
    spoil(made->doutput, first, end, a->heads * a->head_size, made->output_count);
}

// All that is outside one document is NaN.
static void check_alone(test_rig *rig) {
    row_numbers numbers;
    example made = make_documents(rig, &numbers);
    const stc_cpu_attention *a = &made.attention;
    int64_t start = 0, length = document_lengths[rig->index / 4], width = a->heads * a->head_size;
    for (int i = 0; i < rig->index / 4; i++)
        start += document_lengths[i];
    spoil_tokens(&made, 0, start);
    spoil_tokens(&made, start + length, PADDED_TOKENS);
    example alone = document_alone(rig, made, start, length);
    run_passes(rig, &made);
    run_passes(rig, &alone);
    for (int64_t i = 0; i < length * width; i++)
        expect_near(rig, "output", i, alone.attention.output[i], 0, 2);
    expect_same_bits(rig, "output", length * width, a->output + start * width,
                     alone.attention.output);
    for (int64_t t = 0; t < length; t++) {
        expect_same_bits(rig, "dquery", width, made.dquery + (start + t) * a->query_stride,
                         alone.dquery + t * a->query_stride);
        expect_same_bits(rig, "dkey and dvalue", 2 * a->head_size,
                         made.dkey + (start + t) * a->key_stride, alone.dkey + t * a->key_stride);
    }
    for (int64_t t = DOCUMENT_TOKENS; t < PADDED_TOKENS; t++) {
        expect_near(rig, "the padding's output", t, a->output[t * width], 0, 0);
        expect_near(rig, "the padding's dquery", t, made.dquery[t * a->query_stride], 0, 0);
        expect_near(rig, "the padding's dvalue", t, made.dvalue[t * a->key_stride], 0, 0);
    }
}

Test(attention, a_document_has_the_bits_that_it_has_alone_and_reads_no_other) {
    on_every_cpu(4 * COUNT_OF(document_lengths), check_alone);
}

// ---- Windows ----

// A masked source that was computed on would show, since 0 times NaN is NaN. The spoilt ones are
// seen by the tokens within a window of them, and share tiles with those within 16 more.
static void check_skipping(test_rig *rig) {
    enum { TOKENS = 300, SPOILT = 150, WINDOW = 20, NEAR = WINDOW + 16 };
    example made = make_example(rig, (int64_t[]){1, TOKENS, TOKENS, 2, 1, 8}, rig->index, 0);
    stc_cpu_attention *a = &made.attention;
    a->window = WINDOW;
    float *bias = add_score_bias(rig, &made, 1, 1);
    for (int64_t i = 0; i < made.bias_count; i++)
        bias[i] = llabs(i / TOKENS - i % TOKENS) < WINDOW ? bias[i] : NAN;
    spoil_tokens(&made, SPOILT, SPOILT + 1);
    run_passes(rig, &made);
    expect_nan(rig, "output", SPOILT + 1, a->output[(SPOILT + 1) * a->heads * a->head_size]);
    for (int64_t t = 0; t < TOKENS; t++) {
        if (llabs(t - SPOILT) > NEAR) {
            expect_near(rig, "output", t, a->output[t * a->heads * a->head_size], 0, 1);
            expect_near(rig, "dquery", t, made.dquery[t * a->query_stride], 0, 100);
            expect_near(rig, "dbias", t, made.dbias[t * TOKENS + SPOILT], 0, 0);
        }
        if (llabs(t - SPOILT) > (int64_t)2 * NEAR) {
            expect_near(rig, "dkey", t, made.dkey[t * a->key_stride], 0, 100);
            expect_near(rig, "dvalue", t, made.dvalue[t * a->key_stride], 0, 100);
        }
    }
}

Test(attention, tiles_outside_a_window_are_never_read) {
    on_every_cpu(2, check_skipping);
}

// Every seventh query is left with nothing, and every other one with nothing in the first chunk.
static void check_hiding_bias(test_rig *rig) {
    example made = make_example(rig, (int64_t[]){1, 40, 150, 2, 1, 8}, rig->index, 0);
    float *bias = add_score_bias(rig, &made, 1, 2);
    for (int64_t i = 0; i < made.bias_count; i++)
        if (i / 150 % 7 == 0 || i % 5 == 0 || (i / 150 % 2 && i % 150 < 70))
            bias[i] = -INFINITY;
    run_passes(rig, &made);
    expect_reference(rig, &made);
}

Test(attention, a_bias_of_minus_infinity_hides_a_source) {
    on_every_cpu(2, check_hiding_bias);
}

// The ops of padding masks and of a key/value cache, against plain attention over one row.
#include "support/rig.h"

#include <math.h>
#include <string.h>

enum {
    HEADS = 4,
    KEY_HEADS = 2,
    HEAD = 6,
    QUERY_WIDTH = HEADS * HEAD,
    KEY_WIDTH = KEY_HEADS * HEAD
};

static const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16};

static stc_value integers(rig *r, int64_t count, const int32_t *numbers) {
    stc_tensor tensor = {STC_TYPE(STC_I32, count), (void *)numbers};
    return rig_input(r, STC_INPUT_CONSTANT, lasting_copy(&tensor));
}

// Tokens `first` to `first + count` of one row of a tensor (B, T, C), as (1, count, C).
static stc_tensor tokens_of(const stc_tensor *x, int64_t row, int64_t first, int64_t count) {
    const int64_t *shape = x->type.shape;
    int64_t offset = (row * shape[1] + first) * shape[2] * stc_dtype_bytes(x->type.dtype);
    return (stc_tensor){STC_TYPE(x->type.dtype, 1, count, shape[2]), (char *)x->data + offset};
}

static void fill(stc_tensor x, double number) {
    for (int64_t i = 0; i < stc_type_elements(x.type); i++)
        stc_tensor_set(&x, i, number);
}

// Both passes of plain attention. The inputs are query, key, value and the output's gradient.
static const outcome *attend_alone(const stc_tensor inputs[4], bool causal, bool eager) {
    rig *r = rig_create(inputs[0].type.dtype, 1);
    for (int i = 0; i < 4; i++)
        rig_input(r, i < 3 ? STC_INPUT_VARIABLE : STC_INPUT_CONSTANT, inputs[i]);
    stc_attention_options options = {HEADS, KEY_HEADS, .causal = causal};
    stc_value y = stc_attention(r->graph, r->inputs[0], r->inputs[1], r->inputs[2], options);
    stc_differentiate(r->graph, &(stc_root){y, r->inputs[3]}, 1);
    const outcome *result = rig_run(r, y, (stc_runner_options){.eager = eager});
    rig_destroy(r);
    return result;
}

static void expect_tokens(const stc_tensor *x, int64_t row, const stc_tensor *expected,
                          const char *what) {
    stc_tensor actual = tokens_of(x, row, 0, expected->type.shape[1]);
    expect_close(&actual, expected, 0, what);
}

// The padding's keys and values are NaN, and its outputs get no gradient, as when it is not scored.
static void expect_padding_changes_nothing(stc_dtype dtype, bool causal, bool eager) {
    const int32_t lengths[] = {eager ? 9 : 64, 1, eager ? 11 : 131, eager ? 6 : 70};
    const int64_t rows = STC_COUNT(lengths), padded = lengths[2];
    rig *r = rig_create(dtype, rows);
    stc_value q = VARIABLE(r, rows, padded, QUERY_WIDTH);
    stc_value k = VARIABLE(r, rows, padded, KEY_WIDTH);
    stc_value v = VARIABLE(r, rows, padded, KEY_WIDTH);
    stc_value dy = CONSTANT(r, rows, padded, QUERY_WIDTH);
    stc_value y = stc_ragged_attention(r->graph, q, k, v,
                                       (stc_attention_rows){.lengths = integers(r, rows, lengths)},
                                       (stc_attention_options){HEADS, KEY_HEADS, .causal = causal});
    stc_differentiate(r->graph, &(stc_root){y, dy}, 1);
    for (int64_t row = 0; row < rows; row++)
        for (int i = 1; i < 4; i++)
            fill(tokens_of(&r->data[i], row, lengths[row], padded - lengths[row]), i < 3 ? NAN : 0);
    const outcome *all = rig_run(r, y, (stc_runner_options){.eager = eager, .threads = 2});

    for (int64_t row = 0; row < rows; row++) {
        stc_tensor inputs[4];
        for (int i = 0; i < 4; i++)
            inputs[i] = tokens_of(&r->data[i], row, 0, lengths[row]);
        const outcome *alone = attend_alone(inputs, causal, eager);
        expect_tokens(&all->output, row, &alone->output, "the output");
        for (int i = 0; i < 3; i++) {
            expect_tokens(&all->gradients[i], row, &alone->gradients[i], "a gradient");
            stc_tensor rest =
                tokens_of(&all->gradients[i], row, lengths[row], padded - lengths[row]);
            for (int64_t e = 0; e < stc_type_elements(rest.type); e++)
                if (stc_tensor_get(&rest, e) != 0)
                    cr_assert_fail("the padding of row %d has a gradient", (int)row);
        }
    }
    rig_destroy(r);
}

Test(ragged_attention, a_row_has_the_bits_that_it_has_alone_and_unpadded) {
    for (int variant = 0; variant < 12; variant++)
        expect_padding_changes_nothing(dtypes[variant / 4], variant & 1, variant & 2);
}

enum { ROWS = 2, SLOTS = 3, CAPACITY = 150, CHUNK = 8 };

// Row b gains counts[b] tokens of `whole` (query, key, value), after past[b]. The caches last.
static stc_tensor attend_cached(const stc_tensor whole[3], const stc_tensor caches[2],
                                const int32_t *past, const int32_t *counts, bool eager) {
    const int32_t slots[ROWS] = {2, 0};
    int32_t lengths[ROWS], places[ROWS * CHUNK];
    rig *r = rig_create(whole[0].type.dtype, ROWS);
    for (int i = 0; i < 3; i++)
        CONSTANT(r, ROWS, CHUNK, whole[i].type.shape[2]);
    for (int row = 0; row < ROWS; row++) {
        lengths[row] = past[row] + counts[row];
        for (int t = 0; t < CHUNK; t++)
            places[row * CHUNK + t] =
                t < counts[row] ? slots[row] * CAPACITY + past[row] + t : STC_IGNORE;
        for (int i = 0; i < 3; i++) {
            stc_tensor part = tokens_of(&whole[i], row, past[row], counts[row]);
            memcpy(tokens_of(&r->data[i], row, 0, 0).data, part.data,
                   (size_t)stc_type_bytes(part.type));
        }
    }
    stc_value cached[2], indices = integers(r, STC_COUNT(places), places);
    for (int i = 0; i < 2; i++) {
        cached[i] = rig_input(r, STC_INPUT_CONSTANT, caches[i]);
        stc_store_rows(r->graph, cached[i], indices, r->inputs[1 + i]);
    }
    stc_attention_rows rows = {.lengths = integers(r, ROWS, lengths),
                               .past = integers(r, ROWS, past),
                               .slots = integers(r, ROWS, slots)};
    stc_value y = stc_ragged_attention(r->graph, r->inputs[0], cached[0], cached[1], rows,
                                       (stc_attention_options){HEADS, KEY_HEADS, .causal = true});
    stc_differentiate(r->graph, NULL, 0);
    stc_tensor output =
        rig_run(r, y, (stc_runner_options){.eager = eager, .shuffle = 1 + past[0]})->output;
    rig_destroy(r);
    return output;
}

static void expect_cache_changes_nothing(stc_dtype dtype, bool eager) {
    const int32_t total = eager ? 20 : CAPACITY;
    stc_tensor whole[4], caches[2];
    for (int i = 0; i < 4; i++)
        whole[i] = random_tensor(STC_TYPE(dtype, ROWS, total, i % 3 ? KEY_WIDTH : QUERY_WIDTH), i);
    for (int i = 0; i < 2; i++)
        fill(caches[i] = lasting_tensor(STC_TYPE(dtype, SLOTS, CAPACITY, KEY_WIDTH)), NAN);
    const outcome *alone[ROWS];
    for (int row = 0; row < ROWS; row++) {
        stc_tensor inputs[4];
        for (int i = 0; i < 4; i++)
            inputs[i] = tokens_of(&whole[i], row, 0, total);
        alone[row] = attend_alone(inputs, true, eager);
    }

    int32_t past[ROWS] = {0}, counts[ROWS];
    for (int turn = 0; past[0] < total || past[1] < total; turn++) {
        for (int row = 0; row < ROWS; row++)
            counts[row] = (int32_t)fmin(row ? turn % (CHUNK + 1) : CHUNK - 1, total - past[row]);
        stc_tensor y = attend_cached(whole, caches, past, counts, eager);
        for (int row = 0; row < ROWS; past[row] += counts[row], row++) {
            stc_tensor expected = tokens_of(&alone[row]->output, 0, past[row], counts[row]);
            expect_tokens(&y, row, &expected, "the output");
        }
    }
    cr_assert(isnan(stc_tensor_get(&caches[0], (int64_t)CAPACITY * KEY_WIDTH)),
              "slot 1 was written");
}

Test(cache, filling_it_in_chunks_gives_the_bits_of_the_whole_row_and_reads_nothing_unfilled) {
    for (int variant = 0; variant < 6; variant++)
        expect_cache_changes_nothing(dtypes[variant / 2], variant & 1);
}

Test(cache, what_lies_outside_it_fails_the_run) {
    static const struct {
        int32_t place, length, past, slot;
        const char *words;
    } cases[] = {
        {12, 1, 0, 0, "is 12, outside 0 to 11"},
        {-1, 1, 0, 0, "is -1, outside 0 to 11"},
        {0, 5, 0, 0, "the lengths: the index at position 0 is 5, outside 0 to 4"},
        {0, 1, -1, 0, "the past: the index at position 0 is -1"},
        {0, 1, 0, 3, "the slots: the index at position 0 is 3, outside 0 to 2"},
    };
    for (int variant = 0; variant < 2 * STC_COUNT(cases); variant++) {
        int i = variant / 2;
        rig *r = rig_create(STC_F32, 1);
        stc_value cache = CONSTANT(r, 3, 4, 2), x = CONSTANT(r, 1, 1, 2);
        stc_store_rows(r->graph, cache, integers(r, 1, &cases[i].place), x);
        stc_attention_rows rows = {.lengths = integers(r, 1, &cases[i].length),
                                   .past = integers(r, 1, &cases[i].past),
                                   .slots = integers(r, 1, &cases[i].slot)};
        stc_value y = stc_ragged_attention(r->graph, x, cache, cache, rows,
                                           (stc_attention_options){.heads = 1, .causal = true});
        stc_runner *runner = rig_runner(r, y, (stc_runner_options){.eager = variant & 1});
        EXPECT_ERROR(stc_runner_forward(runner), STC_FAILED, cases[i].words);
        stc_runner_destroy(runner);
        rig_destroy(r);
    }
}

Test(cache, a_gradient_that_reaches_it_is_refused) {
    rig *r = rig_create(STC_F32, 1);
    stc_value cache = CONSTANT(r, 3, 4, 2);
    stc_attention_rows rows = {.slots = integers(r, 1, (int32_t[]){1})};
    rig_differentiate(r, stc_ragged_attention(r->graph, VARIABLE(r, 1, 1, 2), cache, cache, rows,
                                              (stc_attention_options){.heads = 1}));
    EXPECT_ERROR(stc_graph_status(r->graph), STC_INVALID, "over a cache has no gradient");
    rig_destroy(r);
}

#include "device/division.h"

#include <stagecoach/random.h>

#include "base/heap.h"
#include "graph/keys.h"
#include "ops/ops.h"
#include "ops/pieces.h"
#include "ops/sliced_matmul.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_INPUTS = STC_ATTENTION_DOUTPUT + 1, MOST_OUTPUTS = 3 };

typedef struct input {
    stc_value value;
    void *data;
} input;

// A graph, with pairs of values that must be the same.
typedef struct division {
    stc_graph *graph;
    stc_dtype dtype;
    stc_heap heap;
    STC_LIST(input) inputs;
    STC_LIST(stc_value) compared;
    STC_LIST(const char *) names; // by pair
} division;

// Normal numbers, or for an integer dtype the elements' own numbers times 3.
static stc_value add_input(division *d, stc_type type) {
    stc_tensor x = {type, stc_heap_allocate(&d->heap, stc_type_bytes(type), 1)};
    uint64_t key = stc_random_derive(1, (uint64_t)d->inputs.count);
    for (int64_t i = 0, count = stc_type_elements(type); x.data && i < count; i++)
        stc_tensor_set(&x, i,
                       stc_dtype_is_real(type.dtype) ? stc_random_normal(key, (uint64_t)i)
                                                     : 3 * (double)i);
    stc_value value = stc_input(d->graph, STC_INPUT_CONSTANT, type);
    STC_PUSH(&d->heap, &d->inputs, (input){value, x.data});
    return value;
}

#define INPUT(d, ...) add_input((d), STC_TYPE((d)->dtype, __VA_ARGS__))

static void compare(division *d, const char *name, stc_value whole, stc_value joined) {
    STC_PUSH(&d->heap, &d->compared, whole);
    STC_PUSH(&d->heap, &d->compared, joined);
    STC_PUSH(&d->heap, &d->names, name);
}

static stc_status require_same(const stc_runner *runner, stc_value whole, stc_value joined) {
    stc_tensor a, b;
    STC_TRY(stc_runner_read(runner, whole, &a));
    STC_TRY(stc_runner_read(runner, joined, &b));
    STC_REQUIRE(stc_type_bytes(a.type) == stc_type_bytes(b.type), "the parts have another size");
    int64_t size = stc_dtype_bytes(a.type.dtype);
    for (int64_t i = 0, count = stc_type_elements(a.type); i < count; i++)
        if (memcmp((char *)a.data + i * size, (char *)b.data + i * size, (size_t)size) != 0)
            return stc_fail(
                STC_FAILED, "element %" PRId64 " of %s is %a in the whole, and %a in the parts", i,
                stc_type_describe(a.type).text, stc_tensor_get(&a, i), stc_tensor_get(&b, i));
    return STC_OK;
}

static stc_status run_and_compare(division *d, stc_runner *runner) {
    for (const input *x = d->inputs.items; x < d->inputs.items + d->inputs.count; x++)
        STC_TRY(stc_runner_bind(runner, x->value, x->data));
    STC_TRY(stc_runner_forward(runner));
    const stc_value *pair = d->compared.items;
    for (int i = 0; i < d->names.count; i++, pair += 2)
        STC_TRY(stc_status_wrap(require_same(runner, pair[0], pair[1]), "pair %d, %s", i,
                                d->names.items[i]));
    return STC_OK;
}

static stc_status check(void (*record)(division *d, bool large), stc_dtype dtype, bool large,
                        stc_runner_options options) {
    division d = {.dtype = dtype};
    STC_TRY(stc_graph_create(&(stc_graph_options){.rows = 1}, &d.graph));
    record(&d, large);
    options.outputs = d.compared.items;
    options.output_count = d.compared.count;
    stc_runner *runner = NULL;
    stc_status status = stc_heap_status(&d.heap);
    status = status ? status : stc_runner_create(d.graph, &options, &runner);
    status = status ? status : run_and_compare(&d, runner);
    stc_runner_destroy(runner);
    stc_graph_destroy(d.graph);
    stc_heap_clear(&d.heap);
    return status;
}

static stc_value part_of(division *d, stc_value x, int axis, int rank, int degree) {
    int64_t size = stc_value_type(d->graph, x).shape[axis] / degree;
    return stc_slice(d->graph, x, axis, rank * size, size);
}

static stc_value append(division *d, stc_value joined, stc_value part, int axis) {
    return joined.id ? stc_concatenate(d->graph, joined, part, axis) : part;
}

// ---- Matmuls ----

// A rank's share of a matrix's axis, which is (parts, slices, rest).
static stc_value inner_part_of(division *d, stc_value x, int axis, int parts, int rank,
                               int degree) {
    stc_type type = stc_value_type(d->graph, x);
    stc_type split = STC_TYPE(type.dtype, axis ? type.shape[0] * parts : parts,
                              type.shape[axis] / parts, axis ? 1 : type.shape[1]);
    type.shape[axis] /= degree;
    return stc_reshape(d->graph, part_of(d, stc_reshape(d->graph, x, split), 1, rank, degree),
                       type);
}

static stc_value multiply(division *d, stc_sliced_matmul slices, stc_value a, stc_value b) {
    return STC_APPLY(d->graph, &stc_op_sliced_matmul, &slices, a, b);
}

static stc_value join_blocks(division *d, stc_sliced_matmul s, stc_value a, stc_value b, int axis,
                             int degree) {
    stc_value joined = STC_ABSENT;
    *(axis ? &s.column_slices : &s.row_slices) /= degree;
    for (int rank = 0; rank < degree; rank++) {
        stc_value block = axis ? multiply(d, s, a, part_of(d, b, !s.transposes_b, rank, degree))
                               : multiply(d, s, part_of(d, a, s.transposes_a, rank, degree), b);
        joined = append(d, joined, block, axis);
    }
    return joined;
}

static stc_value add_subtrees(division *d, stc_sliced_matmul s, stc_value a, stc_value b,
                              int degree) {
    stc_value pieces = STC_ABSENT;
    bool widens = s.widens;
    s.inner_slices /= degree;
    s.widens = true;
    for (int rank = 0; rank < degree; rank++) {
        stc_value c =
            multiply(d, s, inner_part_of(d, a, !s.transposes_a, s.inner_parts, rank, degree),
                     inner_part_of(d, b, s.transposes_b, s.inner_parts, rank, degree));
        stc_type row = STC_TYPE(STC_F32, 1, stc_type_elements(stc_value_type(d->graph, c)));
        pieces = append(d, pieces, stc_reshape(d->graph, c, row), 0);
    }
    stc_reduce_attributes tree = {STC_SUM, .tree = degree};
    stc_value sum = STC_APPLY(d->graph, &stc_op_reduce_pieces, &tree, pieces);
    return widens ? sum : stc_cast(d->graph, sum, d->dtype);
}

// `block` has the sizes of one slice.
static void divide_matmul(division *d, stc_sliced_matmul s, stc_matmul_sizes block) {
    int64_t m = block.rows * s.row_slices, n = block.columns * s.column_slices;
    int64_t k = block.inner * s.inner_parts * s.inner_slices;
    stc_value a = s.transposes_a ? INPUT(d, k, m) : INPUT(d, m, k);
    stc_value b = s.transposes_b ? INPUT(d, n, k) : INPUT(d, k, n);
    stc_value whole = multiply(d, s, a, b);
    for (int degree = 2; degree <= s.row_slices; degree *= 2)
        compare(d, "a matmul by rows", whole, join_blocks(d, s, a, b, 0, degree));
    for (int degree = 2; degree <= s.column_slices; degree *= 2)
        compare(d, "a matmul by columns", whole, join_blocks(d, s, a, b, 1, degree));
    for (int degree = 2; degree <= s.inner_slices; degree *= 2)
        compare(d, "a matmul by its inner size", whole, add_subtrees(d, s, a, b, degree));

    // The whole is read twice, and so is never fused with its addition.
    stc_value residual = add_input(d, stc_value_type(d->graph, whole));
    compare(d, "a matmul with an addition", stc_add(d->graph, whole, residual),
            stc_add(d->graph, multiply(d, s, a, b), residual));
}

static void record_matmuls(division *d, bool large) {
    // y and dx of both kinds of linear layer, their dW, and sums of rows.
    const stc_sliced_matmul forms[] = {
        {4, 2, 1, 1, .transposes_b = true},
        {2, 1, 8, 1, .transposes_b = true},
        {2, 1, 4, 3, .widens = false},
        {4, 1, 4, 1, .transposes_a = true, .widens = true},
        {1, 2, 2, 3, .transposes_a = true, .transposes_b = true},
        {1, 1, 8, 1, .widens = true},
    };
    for (int i = 0; i < STC_COUNT(forms); i++) {
        divide_matmul(d, forms[i], (stc_matmul_sizes){1, 7, 5});
        divide_matmul(d, forms[i], (stc_matmul_sizes){i % 2 ? 2 : 7, 24, i % 3 ? 8 : 11});
        if (large)
            divide_matmul(d, forms[i], (stc_matmul_sizes){96, 136, 104});
    }
}

stc_status check_divided_matmuls(stc_dtype dtype, bool large, stc_runner_options options) {
    return check(record_matmuls, dtype, large, options);
}

// ---- Other ops ----

// The axis along which an operand is divided. An input may also be whole on every rank.
typedef enum cut { WHOLE, AXIS_0, AXIS_1, AXIS_2 } cut;

typedef struct divided_op {
    const stc_op *op;
    const void *attributes, *part_attributes; // the second may be NULL if they are the same
    int degree, input_count;
    stc_value inputs[MOST_INPUTS];
    cut input_cuts[MOST_INPUTS], output_cuts[MOST_OUTPUTS];
    stc_value outputs[MOST_OUTPUTS]; // of the whole, which `divide` records
} divided_op;

static divided_op divide(division *d, divided_op o) {
    stc_value joined[MOST_OUTPUTS] = {0};
    stc_apply(d->graph, o.op, o.attributes, o.inputs, o.input_count, o.outputs);
    for (int rank = 0; rank < o.degree; rank++) {
        stc_value inputs[MOST_INPUTS], outputs[MOST_OUTPUTS] = {0};
        for (int i = 0; i < o.input_count; i++)
            inputs[i] = o.input_cuts[i]
                            ? part_of(d, o.inputs[i], (int)o.input_cuts[i] - AXIS_0, rank, o.degree)
                            : o.inputs[i];
        stc_apply(d->graph, o.op, o.part_attributes ? o.part_attributes : o.attributes, inputs,
                  o.input_count, outputs);
        for (int i = 0; i < MOST_OUTPUTS && o.output_cuts[i]; i++)
            joined[i] = append(d, joined[i], outputs[i], (int)o.output_cuts[i] - AXIS_0);
    }
    for (int i = 0; i < MOST_OUTPUTS && o.output_cuts[i]; i++)
        compare(d, o.op->name, o.outputs[i], joined[i]);
    return o;
}

#define DIVIDE(d, ...) divide((d), (divided_op){.op = __VA_ARGS__})

static void divide_norm(division *d, int64_t length, int64_t columns, bool centered) {
    stc_norm_attributes norm = {1e-5, centered, 1 + centered};
    stc_value x = INPUT(d, 4, length, columns), dy = INPUT(d, 4, length, columns);
    stc_value gain = INPUT(d, columns);
    stc_value statistics = DIVIDE(d, &stc_op_norm, &norm, NULL, 4, 2, {x, gain}, {AXIS_0},
                                  .output_cuts = {AXIS_0, AXIS_0})
                               .outputs[1];
    DIVIDE(d, &stc_op_norm_gradient, &norm, NULL, 4, 4, {dy, x, statistics, gain},
           {AXIS_0, AXIS_0, AXIS_0}, .output_cuts = {AXIS_0, AXIS_0, centered ? AXIS_0 : WHOLE});
}

// The keys of the pieces of two rows, as (2, tokens, pieces).
static stc_value spread(division *d, stc_value keys, int64_t tokens, int64_t pieces,
                        int64_t columns) {
    stc_spread_key_attributes each = {tokens * pieces, columns};
    return stc_reshape(d->graph, STC_APPLY(d->graph, &stc_op_spread_keys, &each, keys),
                       STC_TYPE(STC_I64, 2, tokens, pieces));
}

static void divide_pointwise(division *d, cut axis) {
    enum { TOKENS = 6, HEADS = 3, SIZE = 22, COLUMNS = HEADS * SIZE };
    stc_value x = INPUT(d, 2, TOKENS, COLUMNS), y = INPUT(d, 2, TOKENS, COLUMNS);
    for (stc_activation f = STC_RELU; f <= STC_TANH; f++) {
        DIVIDE(d, &stc_op_activation, &f, NULL, 3, 1, {x}, {axis}, .output_cuts = {axis});
        DIVIDE(d, &stc_op_activation_gradient, &f, NULL, 3, 2, {y, x}, {axis, axis},
               .output_cuts = {axis});
    }
    DIVIDE(d, &stc_op_swiglu, NULL, NULL, 3, 2, {x, y}, {axis, axis}, .output_cuts = {axis});
    DIVIDE(d, &stc_op_swiglu_gradient, NULL, NULL, 3, 3, {INPUT(d, 2, TOKENS, COLUMNS), x, y},
           {axis, axis, axis}, .output_cuts = {axis, axis});

    stc_rope_attributes rope = {.head_size = SIZE};
    for (int i = 0; i < SIZE / 2; i++)
        rope.frequencies[i] = (float)pow(1e4, -2.0 * i / SIZE);
    DIVIDE(d, &stc_op_rope, &rope, NULL, 3, 2, {x, add_input(d, STC_TYPE(STC_I32, TOKENS))},
           {axis, axis == AXIS_1 ? AXIS_0 : WHOLE}, .output_cuts = {axis});

    double rate = 0.3;
    stc_value keys = add_input(d, STC_TYPE(STC_I64, 2));
    divided_op dropout =
        DIVIDE(d, &stc_op_dropout, &rate, NULL, 3, 2, {x, spread(d, keys, TOKENS, HEADS, SIZE)},
               {axis, axis}, .output_cuts = {axis});
    compare(d, "dropout with spread keys", STC_APPLY(d->graph, &stc_op_dropout, &rate, x, keys),
            dropout.outputs[0]);
}

static void divide_attention(division *d, int64_t tokens, int group, int64_t size, double dropout) {
    enum { KEY_HEADS = 4 };
    stc_attention_attributes whole, part;
    memset(&whole, 0, sizeof whole); // the padding too
    whole.options.heads = KEY_HEADS * group;
    whole.options.key_heads = KEY_HEADS;
    whole.options.causal = true;
    whole.options.scale = 0.2;
    whole.options.dropout = dropout;
    whole.exact = true;
    memcpy(&part, &whole, sizeof part);
    part.options.heads = group;
    part.options.key_heads = 1;

    int64_t width = KEY_HEADS * size;
    stc_value query = INPUT(d, 2, tokens, group * width);
    stc_value key = INPUT(d, 2, tokens, width), value = INPUT(d, 2, tokens, width);
    stc_value keys = dropout > 0 ? add_input(d, STC_TYPE(STC_I64, 2)) : STC_ABSENT;
    divided_op o = DIVIDE(
        d, &stc_op_attention, &whole, &part, KEY_HEADS, STC_ATTENTION_OUTPUT,
        {query, key, value, keys.id ? spread(d, keys, tokens, whole.options.heads, 0) : keys},
        {AXIS_2, AXIS_2, AXIS_2, keys.id ? AXIS_2 : WHOLE}, .output_cuts = {AXIS_2, AXIS_1});
    if (keys.id)
        compare(d, "attention with spread keys",
                STC_APPLY(d->graph, &stc_op_attention, &whole, query, key, value, keys),
                o.outputs[0]);

    o.op = &stc_op_attention_gradient;
    o.input_count = MOST_INPUTS;
    o.inputs[STC_ATTENTION_OUTPUT] = o.outputs[0];
    o.inputs[STC_ATTENTION_LOG_SUM_EXP] = o.outputs[1];
    o.inputs[STC_ATTENTION_DOUTPUT] = INPUT(d, 2, tokens, group * width);
    o.input_cuts[STC_ATTENTION_OUTPUT] = o.input_cuts[STC_ATTENTION_DOUTPUT] = AXIS_2;
    o.input_cuts[STC_ATTENTION_LOG_SUM_EXP] = AXIS_1;
    o.output_cuts[1] = o.output_cuts[2] = AXIS_2;
    divide(d, o);
}

static stc_value along_axis_1(stc_graph *graph, int which, stc_value x) {
    return which == 0   ? stc_softmax(graph, x, 1)
           : which == 1 ? stc_log_softmax(graph, x, 1)
                        : stc_mean_over(graph, x, 1, true);
}

// A part has fewer lines, and where it has one column, each line's entries lie side by side.
static void divide_lines(division *d, int64_t length) {
    enum { PARTS = 3 };
    stc_value x = INPUT(d, PARTS, length, PARTS);
    for (int which = 0; which < 3; which++) {
        stc_value whole = along_axis_1(d->graph, which, x);
        for (int axis = 0; axis <= 2; axis += 2) {
            stc_value joined = STC_ABSENT;
            for (int rank = 0; rank < PARTS; rank++)
                joined =
                    append(d, joined,
                           along_axis_1(d->graph, which, part_of(d, x, axis, rank, PARTS)), axis);
            compare(d, "an op along an axis", whole, joined);
        }
    }
}

static void record_layers(division *d, bool large) {
    divide_norm(d, 1, 13, true);
    divide_norm(d, STC_NORM_CHUNK_ROWS + 3, large ? 1101 : 22, false);
    divide_lines(d, large ? 9001 : 71);
    divide_pointwise(d, AXIS_1);
    divide_pointwise(d, AXIS_2);
    divide_attention(d, 9, 1, 8, 0);
    divide_attention(d, large ? 300 : 11, 3, large ? 64 : 12, 0.25);
    divide_attention(d, 129, 5, 2, 0); // on a GPU, each head of a group gets blocks of its own
}

stc_status check_divided_layers(stc_dtype dtype, bool large, stc_runner_options options) {
    return check(record_layers, dtype, large, options);
}

#include "model/partition/exact.h"

#include "graph/graph.h"
#include "graph/view.h"
#include "ops/pieces.h"
#include "ops/sliced_matmul.h"

static int pieces_of(stc_slices slices) {
    return slices.parts * slices.count;
}

static stc_value multiply(stc_graph *graph, stc_sliced_matmul how, stc_value a, stc_value b,
                          stc_type type) {
    stc_value c = STC_APPLY(graph, &stc_op_sliced_matmul, &how, a, b);
    type.dtype = stc_value_type(graph, c).dtype;
    return stc_reshape(graph, c, type);
}

static stc_value sum_rows_in_chunks(stc_graph *graph, stc_value x, int chunks, int column_slices) {
    stc_type type = stc_value_type(graph, x);
    stc_value ones = stc_fill(graph, STC_TYPE(type.dtype, 1, stc_type_rows(type)), 1);
    return multiply(graph, (stc_sliced_matmul){1, column_slices, chunks, 1, .widens = true}, ones,
                    x, STC_TYPE(type.dtype, stc_type_columns(type)));
}

// ---- Linear ----

typedef struct linear {
    stc_exact_linear how;
    stc_value decoded; // the weight, if each reader decodes it; as an input it would have one more
} linear;

static void differentiate_linear(stc_graph *graph, stc_backward *backward) {
    const linear *l = backward->attributes;
    stc_exact_linear how = l->how;
    bool out_in = how.layout == STC_OUT_IN;
    stc_value x = backward->inputs[1], weight = l->decoded.id ? l->decoded : backward->inputs[2];
    stc_type x_type = stc_value_type(graph, x);
    stc_value dy = stc_cast(graph, backward->output_gradients[0], x_type.dtype);
    if (backward->wanted[1])
        backward->input_gradients[1] = multiply(
            graph,
            (stc_sliced_matmul){how.chunks, pieces_of(how.in), how.out.count, how.out.parts,
                                .transposes_b = !out_in, .widens = !how.is_partial},
            dy, weight, x_type);
    if (backward->wanted[2])
        backward->input_gradients[2] =
            multiply(graph,
                     (stc_sliced_matmul){pieces_of(out_in ? how.out : how.in),
                                         pieces_of(out_in ? how.in : how.out), how.chunks, 1,
                                         .transposes_a = true, .widens = true},
                     out_in ? dy : x, out_in ? x : dy, stc_value_type(graph, weight));
}

stc_value stc_linear_in_slices(stc_graph *graph, stc_value x, stc_value weight,
                               stc_exact_linear how) {
    bool out_in = how.layout == STC_OUT_IN;
    stc_type type = stc_value_type(graph, x);
    type.shape[2] = stc_value_type(graph, weight).shape[!out_in];
    stc_value y =
        multiply(graph,
                 (stc_sliced_matmul){how.chunks, pieces_of(how.out), how.in.count, how.in.parts,
                                     .transposes_b = out_in, .widens = how.is_partial},
                 x, weight, type);
    linear l = {how, stc_info(graph, weight)->rematerialized ? weight : STC_ABSENT};
    stc_value inputs[] = {x, l.decoded.id ? STC_ABSENT : weight};
    return stc_with_gradient(graph, differentiate_linear, &l, sizeof l, y, inputs,
                             STC_COUNT(inputs));
}

// ---- Bias ----

typedef struct bias_sum {
    int chunks, column_slices;
} bias_sum;

static void differentiate_bias(stc_graph *graph, stc_backward *backward) {
    const bias_sum *sum = backward->attributes;
    stc_value dy = backward->input_gradients[1] = backward->output_gradients[0];
    if (backward->wanted[2])
        backward->input_gradients[2] =
            sum_rows_in_chunks(graph, dy, sum->chunks, sum->column_slices);
}

stc_value stc_add_bias_in_chunks(stc_graph *graph, stc_value x, stc_value bias, int chunks,
                                 stc_slices channels) {
    bias_sum sum = {chunks, pieces_of(channels)};
    return stc_with_gradient(graph, differentiate_bias, &sum, sizeof sum, stc_add(graph, x, bias),
                             (stc_value[]){x, bias}, 2);
}

// ---- Norm ----

enum { NORM_X = 1, NORM_STATISTICS, NORM_GAIN, NORM_BIAS };

// From the sums of this rank's slices, each by chunk, to those of its chunks, each of all slices.
static stc_value sum_terms(stc_graph *graph, const stc_exact_norm *how, stc_value terms) {
    stc_type all = stc_value_type(graph, terms);
    all.shape[0] *= how->heads.size;
    terms = stc_mesh_all_gather(graph, how->heads, terms, all);
    terms = stc_swap_blocks(graph, terms, (int64_t)how->slices * how->heads.size, how->chunks);
    return sum_rows_in_chunks(graph, terms, how->chunks, 1);
}

static void differentiate_norm(stc_graph *graph, stc_backward *backward) {
    const stc_exact_norm *how = backward->attributes;
    const stc_value *inputs = backward->inputs;
    stc_norm_attributes attributes = how->norm;
    attributes.sums = backward->wanted[NORM_BIAS] ? 2 : backward->wanted[NORM_GAIN];
    stc_value operands[] = {backward->output_gradients[0], inputs[NORM_X], inputs[NORM_STATISTICS],
                            inputs[NORM_GAIN]};
    stc_value outputs[3] = {0};
    backward->input_gradients[NORM_X] = stc_apply(graph, &stc_op_norm_gradient, &attributes,
                                                  operands, STC_COUNT(operands), outputs);
    for (int i = 0; i < attributes.sums; i++)
        backward->input_gradients[NORM_GAIN + i] = sum_terms(graph, how, outputs[1 + i]);
}

// The gradient's sums never cross from one sequence to the next, so each piece becomes one.
stc_value stc_norm_in_chunks(stc_graph *graph, stc_value x, stc_value gain, stc_value bias,
                             stc_exact_norm how) {
    stc_type type = stc_value_type(graph, x);
    int64_t pieces = (int64_t)how.slices * how.chunks;
    x = stc_reshape(graph, stc_swap_blocks(graph, x, how.tokens, how.slices),
                    STC_TYPE(type.dtype, pieces, type.shape[1] / pieces, type.shape[2]));
    stc_value outputs[2] = {0};
    stc_apply(graph, &stc_op_norm, &how.norm, (stc_value[]){x, gain, bias}, 3, outputs);
    stc_value y = stc_with_gradient(graph, differentiate_norm, &how, sizeof how, outputs[0],
                                    (stc_value[]){x, outputs[1], gain, bias}, NORM_BIAS);
    return stc_reshape(graph, stc_swap_blocks(graph, y, how.slices, how.tokens), type);
}

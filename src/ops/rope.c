// Rotary position embedding. Its gradient is the rotation by the opposite angles.
#include "ops/ops.h"

#include "graph/graph.h"
#include "ops/rules.h"

#include <inttypes.h>
#include <math.h>

static stc_status infer(stc_call *call) {
    int head_size = ((const stc_rope_attributes *)call->attributes)->head_size;
    stc_type x = call->inputs[0].type;
    stc_type positions = call->inputs[1].type;
    STC_TRY(stc_require_real(call, 1));
    STC_REQUIRE(x.axes == 3 && x.shape[2] % head_size == 0,
                "input 0 must be (rows, positions, heads * %d)", head_size);
    STC_REQUIRE(stc_type_equal(positions, STC_TYPE(STC_I32, x.shape[1])) ||
                    stc_type_equal(positions, STC_TYPE(STC_I32, x.shape[0], x.shape[1])),
                "the positions must be i32[%" PRId64 "] or i32[%" PRId64 ", %" PRId64 "]",
                x.shape[1], x.shape[0], x.shape[1]);
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    stc_rope_attributes opposite = *(const stc_rope_attributes *)backward->attributes;
    for (int i = 0; i < opposite.head_size / 2; i++)
        opposite.frequencies[i] = -opposite.frequencies[i];
    backward->input_gradients[0] = STC_APPLY(graph, &stc_op_rope, &opposite,
                                             backward->output_gradients[0], backward->inputs[1]);
}

static stc_status rotate(const stc_call *call) {
    const stc_rope_attributes *rope = call->attributes;
    const stc_tensor *x = &call->inputs[0];
    const int32_t *positions = call->inputs[1].data;
    int64_t period = stc_type_elements(call->inputs[1].type);
    int64_t columns = stc_type_columns(x->type), half = rope->head_size / 2;
    for (int64_t token = 0, tokens = stc_type_rows(x->type); token < tokens; token++) {
        for (int64_t i = 0; i < half; i++) {
            double angle = (float)positions[token % period] * rope->frequencies[i];
            double cosine = cos(angle), sine = sin(angle);
            for (int64_t at = token * columns + i; at < (token + 1) * columns; at += 2 * half) {
                double low = stc_tensor_get(x, at), high = stc_tensor_get(x, at + half);
                stc_tensor_set(&call->outputs[0], at, low * cosine - high * sine);
                stc_tensor_set(&call->outputs[0], at + half, high * cosine + low * sine);
            }
        }
    }
    return STC_OK;
}

const stc_op stc_op_rope = {
    .name = "rope",
    .attributes_size = sizeof(stc_rope_attributes),
    .compared_size = sizeof(stc_rope_attributes),
    .infer = infer,
    .gradient = differentiate,
    .kernel = rotate,
    .overwrites = 1U << 0,
};

// Each step rounds to f32 where transformers does. Far into a row, the last bit of a frequency
// moves the angle by more than the rest of the model's rounding.
static float frequency_of(const stc_rope_options *options, int pair) {
    const float full_turn = 6.283185307179586F;
    float exponent = (float)(2 * pair) / (float)options->head_size;
    float plain = 1 / (float)pow((double)(float)options->theta, (double)exponent);
    float factor = (float)options->factor;
    if (!options->original_length)
        return plain / factor;

    float length = (float)options->original_length, wavelength = 1 / plain * full_turn;
    float turns = 1 / wavelength * length;
    if (turns > (float)options->high_turns)
        return plain;
    if (turns < (float)options->low_turns)
        return plain / factor;
    float kept =
        (turns - (float)options->low_turns) / (float)(options->high_turns - options->low_turns);
    return (1 - kept) * plain / factor + kept * plain;
}

stc_value stc_rope(stc_graph *graph, stc_value x, stc_value positions, stc_rope_options options) {
    options.theta = options.theta != 0 ? options.theta : 10000;
    options.factor = options.factor != 0 ? options.factor : 1;
    if (options.head_size <= 0 || options.head_size % 2 || options.head_size > STC_MAX_ROPE_SIZE)
        return stc_graph_fail(graph, "rope needs an even head size from 2 to %d, not %d",
                              STC_MAX_ROPE_SIZE, options.head_size);
    if (!(options.theta > 0 && options.factor > 0))
        return stc_graph_fail(graph, "rope needs a theta and a factor above 0, not %g and %g",
                              options.theta, options.factor);
    if (options.original_length && !(options.low_turns < options.high_turns))
        return stc_graph_fail(graph, "rope needs low_turns below high_turns, not %g and %g",
                              options.low_turns, options.high_turns);
    stc_rope_attributes rope = {.head_size = options.head_size};
    for (int pair = 0; pair < options.head_size / 2; pair++)
        rope.frequencies[pair] = frequency_of(&options, pair);
    return STC_APPLY(graph, &stc_op_rope, &rope, x, positions);
}

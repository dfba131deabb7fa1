// Where attention's operands lie, and what they must be: their types when the op is recorded, and
// their numbers when it runs.
#include "ops/attention/attention.h"

#include "ops/faults.h"
#include "ops/rules.h"

#include <float.h>
#include <inttypes.h>

static const char *const row_operand_names[] = {
    [LENGTHS] = "lengths", [PAST] = "past", [SLOTS] = "slots"};

stc_attention_shape stc_attention_shape_of(const stc_call *call) {
    const stc_attention_options *options = call->attributes;
    const int64_t *first = call->inputs[QUERY].type.shape;
    stc_attention_shape shape = {.rows = first[0], .queries = first[1], .query.stride = first[2]};
    if (stc_call_has(call, KEY)) {
        const int64_t *key = call->inputs[KEY].type.shape;
        shape.sources = key[1];
        shape.head_size = first[2] / options->heads;
        shape.key = (stc_attention_part){KEY, 0, key[2]};
        shape.value = (stc_attention_part){VALUE, 0, key[2]};
    } else {
        shape.sources = first[1];
        shape.head_size = first[2] / (options->heads + 2 * (int64_t)options->key_heads);
        shape.key = (stc_attention_part){QUERY, options->heads * shape.head_size, first[2]};
        shape.value = shape.key;
        shape.value.offset += options->key_heads * shape.head_size;
    }
    return shape;
}

// ---- Types ----

static stc_status check_attributes(const stc_attention_attributes *attributes) {
    const stc_attention_options *options = &attributes->options;
    STC_TRY(stc_require_rate(options->dropout));
    STC_REQUIRE(options->heads > 0 && options->key_heads > 0 &&
                    options->heads % options->key_heads == 0,
                "%d heads must be a positive multiple of the %d key heads", options->heads,
                options->key_heads);
    STC_REQUIRE(options->soft_cap == 0 ||
                    (options->soft_cap >= FLT_MIN && options->soft_cap <= FLT_MAX),
                "the soft cap must be a positive f32, or 0 for none, not %g", options->soft_cap);
    STC_REQUIRE(options->window >= 0 && options->window <= INT32_MAX,
                "the window must be 1 to %d, or 0 for none, not %" PRId64, INT32_MAX,
                options->window);
    return STC_OK;
}

static stc_status check_sources(const stc_call *call) {
    const stc_attention_options *options = call->attributes;
    stc_type query = call->inputs[QUERY].type;
    stc_type key = call->inputs[KEY].type;
    bool packed = !stc_call_has(call, KEY);
    int64_t heads = options->heads + (packed ? 2 * (int64_t)options->key_heads : 0);
    STC_REQUIRE(query.axes == 3, "input 0 must be (rows, positions, channels)");
    STC_REQUIRE(query.shape[2] > 0 && query.shape[2] % heads == 0,
                "%" PRId64 " channels do not divide into %" PRId64 " heads", query.shape[2], heads);
    if (packed) {
        STC_REQUIRE(!stc_call_has(call, SLOTS), "slots need a key and a value of their own");
        return STC_OK;
    }
    int64_t width = query.shape[2] / heads * options->key_heads;
    int64_t rows = stc_call_has(call, SLOTS) ? key.shape[0] : query.shape[0];
    STC_REQUIRE(key.axes == 3 && key.shape[0] == rows && key.shape[1] > 0 &&
                    key.shape[2] == width && stc_type_equal(key, call->inputs[VALUE].type),
                "key and value must both be (%" PRId64 ", sources, %" PRId64 ")", rows, width);
    STC_REQUIRE(!options->causal || stc_call_has(call, PAST) || key.shape[1] >= query.shape[1],
                "causal attention needs at least as many keys as queries");
    return STC_OK;
}

static stc_status check_row_types(const stc_call *call, stc_attention_shape shape) {
    const stc_attention_options *options = call->attributes;
    STC_REQUIRE(options->causal || !stc_call_has(call, PAST), "a past needs a causal mask");
    for (int input = LENGTHS; input <= SLOTS; input++)
        STC_REQUIRE(!stc_call_has(call, input) ||
                        stc_type_equal(call->inputs[input].type, STC_TYPE(STC_I32, shape.rows)),
                    "the %s must be i32[%" PRId64 "]", row_operand_names[input], shape.rows);
    stc_type keys = call->inputs[KEYS].type;
    STC_REQUIRE(
        !stc_call_has(call, KEYS) || stc_type_equal(keys, STC_TYPE(STC_I64, shape.rows)) ||
            stc_type_equal(keys, STC_TYPE(STC_I64, shape.rows, shape.queries, options->heads)),
        "under dropout, the first axis must be the batch's %" PRId64 " rows", keys.shape[0]);
    return STC_OK;
}

static stc_status check_document_types(const stc_call *call, stc_attention_shape shape) {
    const stc_attention_attributes *attributes = call->attributes;
    if (!stc_call_has(call, POSITIONS))
        return STC_OK;
    STC_REQUIRE(
        stc_type_equal(call->inputs[POSITIONS].type, STC_TYPE(STC_I32, shape.rows, shape.queries)),
        "the documents' positions must be i32[%" PRId64 ", %" PRId64 "]", shape.rows,
        shape.queries);
    STC_REQUIRE(!stc_call_has(call, PAST) && !stc_call_has(call, SLOTS),
                "documents cannot be combined with a past or with slots");
    STC_REQUIRE(shape.sources == shape.queries, "documents need as many keys as queries");
    STC_REQUIRE(attributes->most >= 0 && attributes->longest >= 0 && attributes->usual >= 0,
                "the documents' most, longest and usual must not be negative");
    return STC_OK;
}

static stc_status check_bias(const stc_call *call, stc_attention_shape shape) {
    const stc_attention_options *options = call->attributes;
    int input = stc_attention_bias_input(call);
    if (!stc_call_has(call, input))
        return STC_OK;
    stc_type bias = call->inputs[input].type;
    STC_REQUIRE(bias.dtype == call->inputs[QUERY].type.dtype,
                "the bias must have the query's dtype");
    if (input == DISTANCE_BIAS) {
        STC_REQUIRE(bias.axes == 2 && bias.shape[0] % 2 == 1 && bias.shape[1] == options->heads,
                    "a bias by distance must be (an odd count, %d)", options->heads);
        return STC_OK;
    }
    STC_REQUIRE(!stc_call_has(call, DISTANCE_BIAS),
                "a bias is either of the scores or by distance, not both");
    STC_REQUIRE(bias.axes == 4 && (bias.shape[0] == 1 || bias.shape[0] == shape.rows) &&
                    (bias.shape[1] == 1 || bias.shape[1] == options->heads) &&
                    bias.shape[2] == shape.queries && bias.shape[3] == shape.sources,
                "a bias of the scores must be (%" PRId64 " or 1, %d or 1, %" PRId64 ", %" PRId64
                ")",
                shape.rows, options->heads, shape.queries, shape.sources);
    return STC_OK;
}

stc_status stc_attention_check_types(const stc_call *call) {
    STC_TRY(stc_require_real(call, 3));
    STC_TRY(check_attributes(call->attributes));
    STC_TRY(check_sources(call));
    stc_attention_shape shape = stc_attention_shape_of(call);
    STC_TRY(check_row_types(call, shape));
    STC_TRY(check_document_types(call, shape));
    return check_bias(call, shape);
}

// ---- Numbers ----

static stc_status check_documents(const stc_call *call, int64_t row) {
    const stc_attention_attributes *bounds = call->attributes;
    const int64_t tokens = call->inputs[POSITIONS].type.shape[1];
    const int64_t length = stc_attention_row_number(call, LENGTHS, row, tokens);
    const int32_t *positions = (const int32_t *)call->inputs[POSITIONS].data + row * tokens;
    int64_t documents = 0;
    for (int64_t t = 0; t < length; t++) {
        if (positions[t] != 0 && (t == 0 || positions[t] != positions[t - 1] + 1))
            return stc_fail_position(row, t, positions[t]);
        if (bounds->longest && positions[t] >= bounds->longest)
            return stc_fail_long_document(row, t - positions[t], bounds->longest);
        documents += positions[t] == 0;
    }
    if (bounds->most && documents > bounds->most)
        return stc_fail_many_documents(row, documents, bounds->most);
    return STC_OK;
}

stc_status stc_attention_check_rows(const stc_call *call) {
    const int64_t *key = call->inputs[stc_call_has(call, KEY) ? KEY : QUERY].type.shape;
    for (int input = LENGTHS; input <= SLOTS; input++) {
        const stc_tensor *tensor = &call->inputs[input];
        int64_t limit = input == SLOTS ? key[0] : key[1] + 1, unused = 0;
        for (int64_t row = 0; stc_call_has(call, input) && row < tensor->type.shape[0]; row++)
            STC_TRY(stc_status_wrap(stc_read_index(tensor, row, limit, &unused), "the %s",
                                    row_operand_names[input]));
    }
    for (int64_t row = 0; stc_call_has(call, POSITIONS) && row < key[0]; row++)
        STC_TRY(check_documents(call, row));
    return STC_OK;
}

#include "model/analysis/index_range.h"

#include "model/batch/padding_rows.h"
#include "ops/elementwise/elementwise.h"
#include "ops/indexing/constant.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/permute.h"
#include "ops/loss/cross_entropy_each.h"
#include "ops/loss/linear_cross_entropy.h"
#include "ops/ops.h"
#include "ops/slice.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool allows(const stc_index_range *range, int64_t index) {
    return (index >= 0 && index < range->limit) || (range->may_ignore && index == STC_IGNORE);
}

// ---- While compiling ----

// A byte for each element of a value, all 0. It has no data if memory has run out.
static stc_tensor new_mask(const stc_scope *scope, stc_value value) {
    stc_type type = stc_value_type(scope->graph, value);
    type.dtype = STC_U8;
    return (stc_tensor){
        type, stc_heap_allocate(&scope->compiler->compiled->heap, stc_type_elements(type), 1)};
}

static void check_counting(stc_scope *layer, const stc_index_range *range, int64_t count) {
    for (int64_t index = count - 1; index >= range->limit && stc_graph_ok(layer->graph); index--)
        if (range->read[index])
            stc_graph_fail(layer->graph,
                           "%s is given indices up to %" PRId64
                           " by stc_range, but takes only 0 to %" PRId64,
                           range->op, index, range->limit - 1);
}

static void check_constant(stc_scope *layer, const stc_index_range *range,
                           const stc_tensor *constant) {
    for (int64_t at = 0, count = stc_type_elements(constant->type); at < count; at++) {
        int64_t index = constant->type.dtype == STC_I64 ? ((const int64_t *)constant->data)[at]
                                                        : ((const int32_t *)constant->data)[at];
        if (range->read[at] && !allows(range, index)) {
            stc_graph_fail(layer->graph,
                           "%s is given the index %" PRId64 " by element %" PRId64
                           " of a constant, but takes only 0 to %" PRId64,
                           range->op, index, at, range->limit - 1);
            return;
        }
    }
}

static bool only_moves(const stc_op *op) {
    return op == &stc_op_slice || op == &stc_op_concatenate || op == &stc_op_permute ||
           op == &stc_op_broadcast;
}

static void mark_repeated(const stc_tensor *output, const stc_tensor *input) {
    stc_loop_nest nest = {0};
    int64_t stride = 1;
    for (int axis = output->type.axes - 1, own = input->type.axes - 1; axis >= 0; axis--, own--) {
        int64_t size = own >= 0 ? input->type.shape[own] : 1;
        stc_nest_wrap(&nest, (stc_loop){output->type.shape[axis], {.a = size == 1 ? 0 : stride}});
        stride *= size;
    }
    for (int64_t at = 0, count = stc_type_elements(output->type); at < count; at++)
        ((uint8_t *)input->data)[stc_nest_at(&nest, at).a] |= ((const uint8_t *)output->data)[at];
}

// Marks the elements of such a node's input that become the marked ones of its output.
static void move_back(stc_graph *graph, const stc_node *node, int i, const stc_tensor *output,
                      const stc_tensor *input) {
    if (node->op == &stc_op_slice) {
        const stc_slice_attributes *taken = node->attributes;
        stc_copy_along_axis(input, taken->first, output, 0, taken->axis, taken->count);
    } else if (node->op == &stc_op_concatenate) {
        int axis = *(const int *)node->attributes;
        int64_t count = input->type.shape[axis];
        stc_copy_along_axis(input, 0, output, i ? output->type.shape[axis] - count : 0, axis,
                            count);
    } else if (node->op == &stc_op_broadcast) {
        mark_repeated(output, input);
    } else {
        stc_permutation inverse = stc_inverse_permutation(node->attributes, input->type.axes);
        stc_graph_keep(
            graph, node->op->kernel(&(stc_call){&inverse, 1, 1, {*output}, .outputs = {*input}}));
    }
}

// `range.read` is a mask of `reader`'s value.
static void follow(stc_scope *layer, const stc_scope *reader, stc_value value,
                   stc_index_range range) {
    stc_compiled_model *compiled = layer->compiler->compiled;
    stc_source source = stc_scope_source(reader, value);
    const stc_node *node = source.node;
    range.tensor = source.batch_tensor;
    if (source.batch_tensor >= 0)
        STC_PUSH(&compiled->heap, &compiled->index_ranges, range);
    if (node && node->op == &stc_op_range)
        check_counting(layer, &range, stc_type_elements(stc_value_type(reader->graph, value)));
    if (node && node->op == &stc_op_constant)
        check_constant(layer, &range, stc_constant_tensor(node->attributes));
    if (!node || !only_moves(node->op))
        return;

    stc_tensor output = {stc_value_type(source.scope->graph, node->outputs[0]), (void *)range.read};
    output.type.dtype = STC_U8;
    for (int i = 0; i < node->input_count; i++) {
        stc_tensor input = new_mask(source.scope, node->inputs[i]);
        if (!input.data)
            return;
        move_back(layer->graph, node, i, &output, &input);
        range.read = input.data;
        follow(layer, source.scope, node->inputs[i], range);
    }
}

static void require(stc_scope *scope, const stc_node *node, int input, int64_t limit,
                    bool may_ignore) {
    if (!node->inputs[input].id)
        return;
    stc_tensor all = new_mask(scope, node->inputs[input]);
    if (!all.data)
        return;
    memset(all.data, 1, (size_t)stc_type_elements(all.type));
    follow(scope, scope, node->inputs[input],
           (stc_index_range){
               .read = all.data,
               .limit = limit,
               .may_ignore = may_ignore,
               .layer = stc_model_layer_name(scope->compiler->options->model, scope->layer),
               .op = (stc_op_is_head(node->op) ? &stc_op_head : node->op)->name});
}

void stc_find_index_ranges(stc_scope *scope, const stc_node *node) {
    stc_type first = stc_value_type(scope->graph, node->inputs[0]);
    if (node->op == &stc_op_embedding) {
        require(scope, node, 1, first.shape[0], false);
    } else if (node->op == &stc_op_cross_entropy) {
        require(scope, node, 1, *(const int64_t *)node->attributes, true);
    } else if (node->op == &stc_op_cross_entropy_each) {
        if (!stc_dtype_is_real(stc_value_type(scope->graph, node->inputs[1]).dtype))
            require(scope, node, 1, stc_type_columns(first), true);
    } else if (node->op == &stc_op_head || node->op == &stc_op_head_gradient) {
        require(scope, node, STC_HEAD_TARGETS,
                ((const stc_head_attributes *)node->attributes)->classes, true);
    } else if (node->op == &stc_op_gather || node->op == &stc_op_scatter_add) {
        require(scope, node, 1, ((const stc_gather_attributes *)node->attributes)->size, false);
    } else if (node->op == &stc_op_store_rows) {
        require(scope, node, 1, stc_type_rows(first), true);
    } else if (node->op == &stc_op_attention) {
        stc_value separate = node->inputs[STC_ATTENTION_KEY];
        stc_type key = separate.id ? stc_value_type(scope->graph, separate) : first;
        require(scope, node, STC_ATTENTION_LENGTHS, key.shape[1] + 1, false);
        require(scope, node, STC_ATTENTION_PAST, key.shape[1] + 1, false);
        require(scope, node, STC_ATTENTION_SLOTS, key.shape[0], false);
    }
}

// ---- Before a pass ----

static stc_status refuse(const stc_index_range *range, const stc_batch_tensor *tensor,
                         int64_t element, int64_t index) {
    char place[STC_MAX_AXES * 24] = "";
    int64_t inner = stc_type_elements(tensor->type);
    for (int axis = 0; axis < tensor->type.axes; axis++) {
        inner /= tensor->type.shape[axis];
        size_t used = strlen(place);
        snprintf(place + used, sizeof place - used, "[%" PRId64 "]",
                 element / inner % tensor->type.shape[axis]);
    }
    return stc_fail(STC_INVALID,
                    "the batch's '%s'%s is %" PRId64 ", outside 0 to %" PRId64
                    ", which is what %s takes in layer '%s'%s",
                    tensor->name, place, index, range->limit - 1, range->op, range->layer,
                    range->may_ignore ? "; to leave it out, make it STC_IGNORE" : "");
}

// Padding rows are not checked. They follow each run, unless rows are the first axis.
static stc_status check(const stc_index_range *range, const stc_batch_tensor *tensor,
                        const stc_batch_tensor *shape, stc_batch_part part) {
    stc_type real = stc_real_rows_type(shape, part);
    stc_element_runs runs = stc_micro_batch_runs(tensor, part, real);
    int64_t padding =
        shape->split_axis > 0 ? stc_type_elements(shape->type) - stc_type_elements(real) : 0;
    bool wide = tensor->type.dtype == STC_I64;
    const uint8_t *read = range->read;
    for (int64_t i = 0; i < runs.count; i++, read += padding / runs.count) {
        stc_element_run run = stc_run_at(&runs, i);
        for (int64_t at = run.first; at < run.first + run.count; at++, read++) {
            int64_t index =
                wide ? ((const int64_t *)tensor->data)[at] : ((const int32_t *)tensor->data)[at];
            if (!allows(range, index) && *read)
                return refuse(range, tensor, at, index);
        }
    }
    return STC_OK;
}

// Of the positions that flattening makes.
static stc_status check_positions(const stc_index_range *range, stc_batch_part part) {
    for (const stc_batch_row *row = part.rows; row < part.rows + part.row_count; row++)
        STC_REQUIRE(row->length <= range->limit,
                    "row %" PRId64 " of the batch has %d positions, but %s takes only %" PRId64
                    " in layer '%s'",
                    row->index, (int)row->length, range->op, range->limit, range->layer);
    return STC_OK;
}

stc_status stc_check_index_ranges(const stc_compiled_model *compiled, stc_batch batch,
                                  stc_batch_part part) {
    for (int i = 0; i < compiled->index_ranges.count; i++) {
        const stc_index_range *range = &compiled->index_ranges.items[i];
        const stc_batch_tensor *shape = &compiled->shapes.tensors[range->tensor];
        const stc_batch_tensor *tensor = stc_batch_find(batch, shape->name);
        if (!tensor)
            STC_TRY(check_positions(range, part));
        else if (!part.rows || strcmp(shape->name, compiled->flattening.lengths) != 0)
            STC_TRY(check(range, tensor, shape, part));
    }
    return STC_OK;
}

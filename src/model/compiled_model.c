#include "model/compiled_model.h"

#include <stagecoach/random.h>

#include "base/memory.h"
#include "model/analysis/row_axis.h"
#include "model/batch/batch.h"
#include "model/batch/padding_rows.h"
#include "model/link.h"
#include "model/lora.h"
#include "model/model.h"
#include "model/partition/partition.h"
#include "model/unround.h"

#include <string.h>

// The tuple that goes from one layer to the next, as indices among the passed values.
typedef struct passed_tuple {
    int count;
    int indices[STC_MAX_TUPLE];
} passed_tuple;

static stc_status record_layer(stc_model_compiler *compiler, int index, passed_tuple *passed) {
    stc_compiled_model *compiled = compiler->compiled;
    const stc_layer *layer = &compiler->options->model->layers.items[index];
    stc_graph_options options = {.name = layer->name,
                                 .mode = compiled->signature.mode,
                                 .rows = compiled->rows,
                                 .variant = compiled->variant};
    STC_TRY(stc_graph_create(&options, &compiled->graphs[index]));
    stc_scope *scope = &compiler->scopes[index];
    *scope = (stc_scope){.compiler = compiler, .layer = index, .graph = compiled->graphs[index]};
    scope->graph->scope = scope;
    scope->graph->shapes_only = compiler->shapes_only;
    if (compiler->options->precision.parameters != STC_F32)
        scope->graph->unround = stc_unround;
    if (compiled->flattening.lengths)
        scope->graph->token_origins = stc_scope_token_origins;

    stc_tuple *tuple = &scope->tuple;
    for (; tuple->count < passed->count; tuple->count++)
        tuple->values[tuple->count] = stc_scope_receive(scope, passed->indices[tuple->count]);
    layer->forward(scope->graph, layer->data, tuple);
    if (tuple->count < 0 || tuple->count > STC_MAX_TUPLE)
        stc_graph_fail(scope->graph, "it passes on %d values, and may pass 0 to %d", tuple->count,
                       STC_MAX_TUPLE);
    for (passed->count = 0; stc_graph_ok(scope->graph) && passed->count < tuple->count;
         passed->count++)
        passed->indices[passed->count] = stc_scope_send(scope, tuple->values[passed->count]);
    stc_lora_check_uses(scope);

    // A failed allocation leaves absent values behind, so it comes before the errors that follow.
    STC_TRY(stc_heap_status(&compiler->heap));
    STC_TRY(stc_heap_status(&compiled->heap));
    return stc_graph_status(scope->graph);
}

static stc_status copy_shapes(stc_compiled_model *compiled, stc_batch batch) {
    stc_batch_tensor *tensors = STC_NEW(&compiled->heap, stc_batch_tensor, batch.count + 1);
    for (int i = 0; tensors && i < batch.count; i++)
        tensors[i] = (stc_batch_tensor){
            .name = stc_heap_string(&compiled->heap, batch.tensors[i].name),
            .type = stc_micro_batch_type(&batch.tensors[i], compiled->rows),
            .split_axis = batch.tensors[i].split_axis,
        };
    if (tensors)
        tensors[batch.count] =
            (stc_batch_tensor){.name = STC_ROW_MASK, .type = STC_TYPE(STC_F32, compiled->rows)};
    compiled->shapes = (stc_batch){tensors, batch.count};
    return stc_heap_status(&compiled->heap);
}

// Gives the compiler a compiled model, unless memory runs out, and runs the forward functions.
static stc_status record_forward(stc_model_compiler *compiler, const stc_compiled_model_key *key) {
    stc_compiled_model *compiled = compiler->compiled = stc_allocate(1, sizeof *compiled);
    if (!compiled)
        return stc_out_of_memory();
    compiled->variant = key->variant;
    compiled->rows = key->rows;
    compiled->flattening = key->flattening;
    compiled->unsplit_head = key->unsplit_head;
    compiled->signature.mode = key->mode;
    compiled->signature.named_scalars = compiler->options->model->scalars.count;
    int count = compiler->options->model->layers.count;
    STC_TRY(copy_shapes(compiled, key->batch));
    compiled->graphs = STC_NEW(&compiled->heap, stc_graph *, count);
    compiled->executables = STC_NEW(&compiled->heap, stc_executable, count);
    compiled->signature.layers = STC_NEW(&compiled->heap, stc_layer_signature, count);
    compiler->scopes = STC_NEW(&compiler->heap, stc_scope, count);
    if (!compiled->graphs || !compiled->executables || !compiled->signature.layers ||
        !compiler->scopes)
        return stc_out_of_memory();
    compiled->signature.layer_count = count;

    passed_tuple passed = {0};
    for (int layer = 0; layer < count; layer++)
        STC_TRY(record_layer(compiler, layer, &passed));
    return STC_OK;
}

// A layer may refuse the other count of rows, and then nothing is known against it or those after
// it. That count is never 1, which batch norm would refuse.
static stc_status check_row_axis(const stc_model_compiler *compiler, stc_compiled_model_key key) {
    stc_model_compiler other = {.options = compiler->options, .shapes_only = true};
    key.rows += key.rows > 2 ? -1 : 1;
    stc_status status = stc_status_ignore(record_forward(&other, &key), STC_INVALID);
    if (!status)
        status = stc_check_row_axis(compiler, &other);
    stc_heap_clear(&other.heap);
    stc_compiled_model_destroy(other.compiled);
    return status;
}

static stc_status link_layers(stc_model_compiler *compiler, unsigned purposes) {
    stc_compiled_model *compiled = compiler->compiled;
    compiled->signature.buffers.count = compiled->results.count = 0;
    for (int layer = compiled->signature.layer_count - 1; layer >= 0; layer--) {
        compiled->graphs[layer]->unround = NULL;
        compiled->graphs[layer]->token_origins = NULL;
        compiled->signature.layers[layer].arguments.count = 0;
        STC_TRY(stc_link_layer(&compiler->scopes[layer], purposes));
    }
    return STC_OK;
}

static stc_status partition_and_link(stc_model_compiler *compiler) {
    if (!stc_needs_partitioning(compiler))
        return link_layers(compiler, STC_LINK_TO_CHECK | STC_LINK_TO_RUN);
    STC_TRY(link_layers(compiler, STC_LINK_TO_CHECK));
    STC_TRY(stc_partition_layers(compiler));
    return link_layers(compiler, STC_LINK_TO_RUN);
}

static stc_status compile(stc_model_compiler *compiler, const stc_compiled_model_key *key) {
    STC_TRY(record_forward(compiler, key));
    stc_compiled_model *compiled = compiler->compiled;
    STC_REQUIRE(compiled->signature.mode == STC_PREDICT ||
                    compiled->signature.terms.count > stc_count_metrics(&compiled->signature),
                "the model has no loss; call stc_add_loss in one of its layers");
    if (stc_row_axis_matters(compiler))
        STC_TRY(check_row_axis(compiler, *key));
    STC_TRY(partition_and_link(compiler));
    for (int layer = compiled->signature.layer_count - 1; layer >= 0; layer--) {
        stc_graph *graph = compiled->graphs[layer];
        graph->scope = NULL;
        compiled->digest = stc_random_derive(compiled->digest, stc_graph_digest(graph));
        compiled->bytes += (int64_t)sizeof *graph + stc_heap_bytes(&graph->heap);
    }
    compiled->bytes += stc_heap_bytes(&compiled->heap);
    return STC_OK;
}

stc_status stc_model_compile(const stc_compiled_model_options *options,
                             const stc_compiled_model_key *key, stc_compiled_model **out_compiled) {
    stc_model_compiler compiler = {.options = options};
    stc_status status = compile(&compiler, key);
    stc_heap_clear(&compiler.heap);
    if (status)
        stc_compiled_model_destroy(compiler.compiled);
    else
        *out_compiled = compiler.compiled;
    return status;
}

void stc_compiled_model_destroy(stc_compiled_model *compiled) {
    if (!compiled)
        return;
    for (int layer = 0; layer < compiled->signature.layer_count; layer++)
        stc_graph_destroy(compiled->graphs[layer]);
    stc_heap_clear(&compiled->heap);
    stc_free(compiled);
}

static bool is_flattened_alike(stc_flattening a, stc_flattening b) {
    return !a.lengths == !b.lengths && a.most == b.most && a.longest == b.longest &&
           a.usual == b.usual;
}

bool stc_compiled_model_matches(const stc_compiled_model *compiled,
                                const stc_compiled_model_key *key) {
    bool matches = compiled->signature.mode == key->mode && compiled->variant == key->variant &&
                   (compiled->chunks_head || compiled->unsplit_head == key->unsplit_head) &&
                   compiled->rows == key->rows &&
                   compiled->shapes.count == key->batch.count + compiled->has_row_mask &&
                   is_flattened_alike(compiled->flattening, key->flattening);
    for (int i = 0; matches && i < key->batch.count; i++) {
        const stc_batch_tensor *given = &key->batch.tensors[i];
        const stc_batch_tensor *known = stc_batch_find(compiled->shapes, given->name);
        matches = known && known < compiled->shapes.tensors + key->batch.count &&
                  known->split_axis == given->split_axis &&
                  stc_type_equal(known->type, stc_micro_batch_type(given, key->rows));
    }
    return matches;
}

// ---- Its inputs ----

static bool holds_targets(const stc_compiled_model *compiled, const stc_batch_tensor *shape) {
    for (int i = 0; i < compiled->signature.terms.count; i++) {
        const stc_term *term = &compiled->signature.terms.items[i];
        if (term->divisor == STC_PER_TARGET && strcmp(term->counted, shape->name) == 0)
            return true;
    }
    for (int i = 0; i < compiled->index_ranges.count; i++) {
        const stc_index_range *range = &compiled->index_ranges.items[i];
        if (range->may_ignore && &compiled->shapes.tensors[range->tensor] == shape)
            return true;
    }
    return false;
}

void stc_copy_batch_input(const stc_compiled_model *compiled, stc_batch batch, stc_batch_part part,
                          const char *name, char *to) {
    const stc_batch_tensor *shape = stc_batch_find(compiled->shapes, name);
    if (compiled->has_row_mask && strcmp(name, STC_ROW_MASK) == 0)
        stc_write_row_mask(compiled->rows, part, (float *)to);
    else if (part.rows)
        stc_copy_flattened(batch, part, compiled->flattening.lengths, shape,
                           holds_targets(compiled, shape), to);
    else
        stc_copy_padded_rows(stc_batch_find(batch, name), part, shape,
                             part.padding_rows && holds_targets(compiled, shape), to);
}

// What flattening makes itself has no STC_IGNORE.
int64_t stc_count_ignored(const stc_compiled_model *compiled, stc_batch batch, stc_batch_part part,
                          const char *name) {
    const stc_batch_tensor *shape = stc_batch_find(compiled->shapes, name);
    const stc_batch_tensor *tensor = stc_batch_find(batch, name);
    if (!tensor || (part.rows && strcmp(name, compiled->flattening.lengths) == 0))
        return 0;
    return stc_type_elements(shape->type) -
           stc_count_targets(tensor, part, stc_real_rows_type(shape, part));
}

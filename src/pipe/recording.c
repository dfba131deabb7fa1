#include "pipe/recording.h"

#include <stagecoach/random.h>

#include "base/memory.h"
#include "pipe/batch.h"
#include "pipe/link.h"
#include "pipe/model.h"
#include "pipe/row_axis.h"
#include "pipe/unround.h"

// The wires of the tuple that goes from one layer to the next.
typedef struct bundle {
    int count;
    int wires[STC_MAX_TUPLE];
} bundle;

static stc_status record_layer(stc_recorder *recorder, int index, bundle *passed) {
    stc_recording *recording = recorder->recording;
    const stc_layer *layer = &recorder->options->model->layers.items[index];
    stc_graph_options options = {.name = layer->name,
                                 .mode = recording->wiring.mode,
                                 .rows = recording->rows,
                                 .variant = recording->variant};
    STC_TRY(stc_graph_create(&options, &recording->graphs[index]));
    stc_scope *scope = &recorder->scopes[index];
    *scope = (stc_scope){.recorder = recorder, .layer = index, .graph = recording->graphs[index]};
    scope->graph->scope = scope;
    scope->graph->shapes_only = recorder->shapes_only;
    if (recorder->options->precision.parameters != STC_F32)
        scope->graph->unround = stc_unround;

    stc_tuple *tuple = &scope->tuple;
    for (; tuple->count < passed->count; tuple->count++)
        tuple->values[tuple->count] = stc_scope_receive(scope, passed->wires[tuple->count]);
    layer->forward(scope->graph, layer->data, tuple);
    if (tuple->count < 0 || tuple->count > STC_MAX_TUPLE)
        stc_graph_fail(scope->graph, "it passes on %d values, and may pass 0 to %d", tuple->count,
                       STC_MAX_TUPLE);
    for (passed->count = 0; stc_graph_ok(scope->graph) && passed->count < tuple->count;
         passed->count++)
        passed->wires[passed->count] = stc_scope_send(scope, tuple->values[passed->count]);

    // A failed allocation leaves absent values behind, so it comes before the errors that follow.
    STC_TRY(stc_heap_status(&recorder->heap));
    STC_TRY(stc_heap_status(&recording->heap));
    return stc_graph_status(scope->graph);
}

static stc_status copy_shapes(stc_recording *recording, stc_batch batch) {
    stc_batch_tensor *tensors = STC_NEW(&recording->heap, stc_batch_tensor, batch.count);
    for (int i = 0; tensors && i < batch.count; i++)
        tensors[i] = (stc_batch_tensor){
            .name = stc_heap_string(&recording->heap, batch.tensors[i].name),
            .type = stc_batch_part_type(&batch.tensors[i], recording->rows),
            .split_axis = batch.tensors[i].split_axis,
        };
    recording->shapes = (stc_batch){tensors, batch.count};
    return stc_heap_status(&recording->heap);
}

// Gives the recorder a recording, unless memory runs out, and runs the forward functions.
static stc_status record_forward(stc_recorder *recorder, const stc_recording_key *key) {
    stc_recording *recording = recorder->recording = stc_allocate(1, sizeof *recording);
    if (!recording)
        return stc_out_of_memory();
    recording->variant = key->variant;
    recording->rows = key->rows;
    recording->wiring.mode = key->mode;
    recording->wiring.named_scalars = recorder->options->model->scalars.count;
    int count = recorder->options->model->layers.count;
    STC_TRY(copy_shapes(recording, key->batch));
    recording->graphs = STC_NEW(&recording->heap, stc_graph *, count);
    recording->programs = STC_NEW(&recording->heap, stc_program, count);
    recording->wiring.layers = STC_NEW(&recording->heap, stc_layer_wiring, count);
    recorder->scopes = STC_NEW(&recorder->heap, stc_scope, count);
    if (!recording->graphs || !recording->programs || !recording->wiring.layers ||
        !recorder->scopes)
        return stc_out_of_memory();
    recording->wiring.layer_count = count;

    bundle passed = {0};
    for (int layer = 0; layer < count; layer++)
        STC_TRY(record_layer(recorder, layer, &passed));
    return STC_OK;
}

// A layer may refuse the other count of rows, and then nothing is known against it or those after
// it. That count is never 1, which batch norm would refuse.
static stc_status check_row_axis(const stc_recorder *recorder, stc_recording_key key) {
    stc_recorder other = {.options = recorder->options, .shapes_only = true};
    key.rows += key.rows > 2 ? -1 : 1;
    stc_status status = record_forward(&other, &key);
    if (!status || stc_status_code(status) == STC_INVALID) {
        stc_status_free(status);
        status = stc_check_row_axis(recorder, &other);
    }
    stc_heap_clear(&other.heap);
    stc_recording_destroy(other.recording);
    return status;
}

static stc_status record(stc_recorder *recorder, const stc_recording_key *key) {
    STC_TRY(record_forward(recorder, key));
    stc_recording *recording = recorder->recording;
    STC_REQUIRE(recording->wiring.mode == STC_PREDICT || recording->wiring.terms.count > 0,
                "the model has no loss; call stc_add_loss in one of its layers");
    if (stc_row_axis_matters(recorder))
        STC_TRY(check_row_axis(recorder, *key));
    for (int layer = recording->wiring.layer_count - 1; layer >= 0; layer--) {
        stc_graph *graph = recording->graphs[layer];
        graph->unround = NULL;
        STC_TRY(stc_link_layer(&recorder->scopes[layer]));
        graph->scope = NULL;
        recording->digest = stc_random_derive(recording->digest, stc_graph_digest(graph));
    }
    return STC_OK;
}

stc_status stc_record(const stc_recording_options *options, const stc_recording_key *key,
                      stc_recording **out_recording) {
    stc_recorder recorder = {.options = options};
    stc_status status = record(&recorder, key);
    stc_heap_clear(&recorder.heap);
    if (status)
        stc_recording_destroy(recorder.recording);
    else
        *out_recording = recorder.recording;
    return status;
}

void stc_recording_destroy(stc_recording *recording) {
    if (!recording)
        return;
    for (int layer = 0; layer < recording->wiring.layer_count; layer++)
        stc_graph_destroy(recording->graphs[layer]);
    stc_heap_clear(&recording->heap);
    stc_free(recording);
}

bool stc_recording_matches(const stc_recording *recording, const stc_recording_key *key) {
    bool matches = recording->wiring.mode == key->mode && recording->variant == key->variant &&
                   recording->rows == key->rows && recording->shapes.count == key->batch.count;
    for (int i = 0; matches && i < key->batch.count; i++) {
        const stc_batch_tensor *given = &key->batch.tensors[i];
        const stc_batch_tensor *known = stc_batch_find(recording->shapes, given->name);
        matches = known && known->split_axis == given->split_axis &&
                  stc_type_equal(known->type, stc_batch_part_type(given, key->rows));
    }
    return matches;
}

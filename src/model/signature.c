#include "model/signature.h"

#include "base/integer.h"
#include "graph/rank_context.h"

#include <math.h>
#include <string.h>

bool stc_layers_have_backward(const stc_model_signature *signature, int first, int end) {
    for (int layer = first; layer < end; layer++)
        if (signature->layers[layer].works[STC_PHASE_INPUT] ||
            signature->layers[layer].works[STC_PHASE_WEIGHT])
            return true;
    return false;
}

static stc_phase_collectives cover(stc_phase_collectives a, stc_phase_collectives b) {
    return (stc_phase_collectives){(int)stc_max(a.count, b.count), a.axes | b.axes};
}

stc_phase_collectives stc_collectives_in(const stc_layer_signature *layer, stc_phase phase) {
    stc_phase_collectives own = {0};
    for (int i = 0; i < layer->collectives.count; i++) {
        if (layer->collectives.items[i].phase == phase) {
            own.count++;
            own.axes |= 1U << layer->collectives.items[i].axis;
        }
    }
    return cover(own, layer->widened[phase]);
}

bool stc_replicas_run_in_step(const stc_model_signature *signature) {
    for (int layer = 0; signature->depends_on_dp && layer < signature->layer_count; layer++)
        for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++)
            if (stc_collectives_in(&signature->layers[layer], phase).axes & STC_ALONG_DP)
                return true;
    return false;
}

bool stc_term_equal(const stc_term *a, const stc_term *b) {
    return strcmp(a->name, b->name) == 0 && a->divisor == b->divisor &&
           strcmp(a->counted, b->counted) == 0 && a->dtype == b->dtype &&
           a->is_metric == b->is_metric;
}

int stc_count_metrics(const stc_model_signature *signature) {
    int count = 0;
    for (int i = 0; i < signature->terms.count; i++)
        count += signature->terms.items[i].is_metric;
    return count;
}

static bool buffers_alike(const stc_logical_buffer *a, const stc_logical_buffer *b) {
    return a->kind == b->kind && a->from == b->from && a->to == b->to && a->result == b->result &&
           (a->kind != STC_BUFFER_BATCH || strcmp(a->tensor, b->tensor) == 0);
}

static bool layers_alike(const stc_layer_signature *a, const stc_layer_signature *b) {
    bool alike = a->arguments.count == b->arguments.count;
    for (int i = 0; alike && i < a->arguments.count; i++)
        alike = a->arguments.items[i].role == b->arguments.items[i].role &&
                a->arguments.items[i].index == b->arguments.items[i].index;
    return alike;
}

bool stc_signature_alike(const stc_model_signature *a, const stc_model_signature *b) {
    bool alike = a->mode == b->mode && a->layer_count == b->layer_count &&
                 a->buffers.count == b->buffers.count && a->terms.count == b->terms.count &&
                 a->slots.count == b->slots.count && a->moments.count == b->moments.count &&
                 stc_replicas_run_in_step(a) == stc_replicas_run_in_step(b);
    for (int i = 0; alike && i < a->layer_count; i++)
        alike = layers_alike(&a->layers[i], &b->layers[i]);
    for (int i = 0; alike && i < a->buffers.count; i++)
        alike = buffers_alike(&a->buffers.items[i], &b->buffers.items[i]);
    for (int i = 0; alike && i < a->terms.count; i++)
        alike = stc_term_equal(&a->terms.items[i], &b->terms.items[i]);
    for (int i = 0; alike && i < a->slots.count; i++)
        alike = a->slots.items[i].term == b->slots.items[i].term;
    for (int i = 0; alike && i < a->moments.count; i++)
        alike = a->moments.items[i].running.mean.id == b->moments.items[i].running.mean.id;
    return alike;
}

stc_status stc_signature_copy(const stc_model_signature *signature, stc_heap *heap,
                              stc_model_signature *out_copy) {
    *out_copy = *signature;
    out_copy->buffers.items =
        stc_heap_copy(heap, signature->buffers.items,
                      (size_t)signature->buffers.count * sizeof(stc_logical_buffer));
    out_copy->layers = stc_heap_copy(heap, signature->layers,
                                     (size_t)signature->layer_count * sizeof(stc_layer_signature));
    for (int i = 0; out_copy->layers && i < signature->layer_count; i++) {
        stc_layer_signature *layer = &out_copy->layers[i];
        layer->arguments.items =
            stc_heap_copy(heap, layer->arguments.items,
                          (size_t)layer->arguments.count * sizeof(stc_layer_argument));
    }
    return stc_heap_status(heap);
}

static void widen_layer(stc_layer_signature *layer, const stc_layer_signature *other) {
    layer->workspace = stc_workspace_cover(layer->workspace, other->workspace);
    for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++) {
        layer->cost[phase] = fmax(layer->cost[phase], other->cost[phase]);
        layer->works[phase] |= other->works[phase];
        layer->reads_prepacked[phase] |= other->reads_prepacked[phase];
        layer->widened[phase] = cover(layer->widened[phase], stc_collectives_in(other, phase));
    }
    for (int i = 0; i < layer->arguments.count; i++) {
        stc_argument_use *use = &layer->arguments.items[i].use;
        const stc_argument_use *more = &other->arguments.items[i].use;
        use->can_store &=
            more->can_store && use->bytes == more->bytes && use->touched == more->touched;
        use->bytes = stc_max(use->bytes, more->bytes);
        use->touched |= more->touched;
        use->written |= more->written;
        use->wants_prepacked |= more->wants_prepacked;
    }
}

void stc_signature_widen(stc_model_signature *signature, const stc_model_signature *other) {
    for (int i = 0; i < signature->layer_count; i++)
        widen_layer(&signature->layers[i], &other->layers[i]);
    for (int i = 0; i < signature->buffers.count; i++) {
        stc_logical_buffer *buffer = &signature->buffers.items[i];
        buffer->bytes = stc_max(buffer->bytes, other->buffers.items[i].bytes);
    }
}

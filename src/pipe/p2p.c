#include "pipe/p2p.h"

#include "fsdp/unshard.h"

#include <limits.h>
#include <stdlib.h>

// A rank waits for a send only this many actions later, so a receiver that runs late seldom stalls
// it, and yet sent buffers do not pile up.
enum { SEND_SLACK = 3 };

static void send_buffer(stc_lowering_context *c, int index) {
    const stc_logical_buffer *buffer = &c->signature->buffers.items[index];
    bool forward = buffer->kind == STC_BUFFER_ACTIVATION;
    stc_buffer_location *location = stc_action_buffer(c, index);
    int peer = stc_rank_of_layer(&c->placement->storage, buffer->to);
    c->emitter.program->skips_ranks |= abs(peer - c->rank) > 1;

    stc_instruction send = stc_action_instruction(c, STC_DO_SEND, index);
    send.peer = peer;
    stc_emit_span(&c->emitter, c->rank, forward ? STC_SPAN_SEND_FORWARD : STC_SPAN_SEND_BACKWARD,
                  &send);
    stc_pending_send pending = {stc_emit_transfer(&c->emitter, c->rank, send, location->written),
                                c->position};
    STC_PUSH(&c->emitter.heap, &c->send_queues[c->rank].sends, pending);

    stc_instruction receive = stc_action_instruction(c, STC_DO_RECEIVE, index);
    receive.stage = c->placement->stage_of_layer[buffer->to];
    receive.peer = c->rank;
    stc_emit_span(&c->emitter, peer, forward ? STC_SPAN_RECEIVE_FORWARD : STC_SPAN_RECEIVE_BACKWARD,
                  &receive);
    location->read = stc_emit_allocation(&c->emitter, peer, buffer->bytes);
    location->receive = stc_emit_transfer(&c->emitter, peer, receive, location->read);
}

// Prepacking fills time that would be idle.
static void wait_for_buffer(stc_lowering_context *c, int index) {
    stc_prepack_weights(&c->fsdp, c->rank, c->about);
    stc_emit_wait(&c->emitter, &stc_action_buffer(c, index)->receive);
}

static void cross_ranks(stc_lowering_context *c, stc_buffer_kind kind, bool sending) {
    const stc_placement *p = c->placement;
    for (int layer = p->first_layer[c->about.stage]; layer < p->first_layer[c->about.stage + 1];
         layer++) {
        for (int i = 0; i < c->signature->layers[layer].arguments.count; i++) {
            const stc_layer_argument *argument = &c->signature->layers[layer].arguments.items[i];
            const stc_logical_buffer *buffer = stc_buffer_of(c->signature, argument);
            if (buffer && buffer->kind == kind &&
                stc_rank_of_layer(&p->storage, sending ? buffer->to : buffer->from) != c->rank)
                (sending ? send_buffer : wait_for_buffer)(c, argument->index);
        }
    }
}

void stc_wait_for_receives(stc_lowering_context *context, stc_buffer_kind kind) {
    cross_ranks(context, kind, false);
}

void stc_send_outputs(stc_lowering_context *context, stc_buffer_kind kind) {
    cross_ranks(context, kind, true);
}

static void wait_for_sends(stc_lowering_context *c, int last_position) {
    stc_send_queue *queue = &c->send_queues[c->rank];
    while (queue->done < queue->sends.count &&
           queue->sends.items[queue->done].position <= last_position)
        stc_emit_wait(&c->emitter, &queue->sends.items[queue->done++].handle);
}

void stc_wait_for_old_sends(stc_lowering_context *context) {
    wait_for_sends(context, context->position - SEND_SLACK);
}

void stc_wait_for_all_sends(stc_lowering_context *context) {
    wait_for_sends(context, INT_MAX);
}

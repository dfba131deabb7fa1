// What the parts of a pass share while it is lowered.
#ifndef STC_PIPE_LOWERING_CONTEXT_H
#define STC_PIPE_LOWERING_CONTEXT_H

#include "checkpoint/recompute.h"
#include "fsdp/state.h"
#include "pipe/placement.h"
#include "program/buffer_table.h"

typedef struct stc_pending_send {
    stc_work_handle handle;
    int position; // in its rank's schedule, of the action that made it
} stc_pending_send;

// A rank's sends, in order. It has waited for the first `done`.
typedef struct stc_send_queue {
    STC_LIST(stc_pending_send) sends;
    int done;
} stc_send_queue;

typedef struct stc_lowering_context {
    const stc_placement *placement;
    const stc_model_signature *signature;
    int micro_batches;
    bool in_step; // the replicas run so

    stc_emitter emitter;
    stc_fsdp fsdp;
    stc_checkpointing checkpointing;
    stc_buffer_table buffers;
    int *backwards_left;         // by stage: the actions to come that add weight gradients
    stc_send_queue *send_queues; // by rank

    // The action that is being lowered.
    int rank;
    int position; // in the rank's schedule
    stc_instruction about;
    const stc_visit *visit;
} stc_lowering_context;

static inline stc_instruction stc_action_instruction(const stc_lowering_context *context,
                                                     stc_opcode opcode, int subject) {
    stc_instruction instruction = context->about;
    instruction.opcode = opcode;
    instruction.subject = subject;
    return instruction;
}

static inline stc_buffer_location *stc_action_buffer(const stc_lowering_context *context,
                                                     int buffer) {
    return stc_locate_buffer(&context->buffers, context->about.micro_batch, buffer);
}

#endif

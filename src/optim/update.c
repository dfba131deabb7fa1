#include "optim/update.h"

#include "optim/clip_grad_norm.h"
#include "optim/found_inf.h"
#include "optim/optimizer_step.h"

stc_status stc_compile_update(stc_auxiliary_builder *builder, const stc_parameter_storage *storage,
                              const stc_mesh *mesh, int rank) {
    STC_TRY(stc_compile_found_inf(builder));
    STC_TRY(stc_compile_grad_norm(builder, storage, mesh, rank));
    return stc_compile_optimizer_step(builder, storage, mesh, rank);
}

static void mirror_running_moments(stc_emitter *emitter, const stc_parameter_storage *storage) {
    for (int unit = 0; unit < storage->units.count; unit++) {
        for (int i = 0; i < storage->states[unit].weight_replicas.count; i++) {
            const stc_weight_replica *moments = &storage->states[unit].weight_replicas.items[i];
            if (moments->host_mirror.bytes)
                stc_emit_copy(emitter, moments->rank, stc_in_update, moments->shard,
                              moments->host_mirror);
        }
    }
}

// The update's span is each rank's only one.
static void mark_all_ranks(stc_emitter *emitter, stc_opcode opcode) {
    stc_instruction mark = stc_in_update;
    mark.opcode = opcode;
    for (int rank = 0; rank < emitter->program->rank_count; rank++) {
        mark.span = 0;
        mark.label.kind = STC_SPAN_UPDATE;
        if (opcode == STC_DO_BEGIN)
            stc_emit_span(emitter, rank, STC_SPAN_UPDATE, &mark);
        stc_emit(emitter, rank, mark);
    }
}

void stc_emit_update(stc_emitter *emitter, const stc_parameter_storage *storage) {
    stc_update_lowering update = {.emitter = emitter, .storage = storage};
    mark_all_ranks(emitter, STC_DO_BEGIN);
    stc_lower_grad_norm(&update);
    stc_lower_optimizer_step(&update);
    mirror_running_moments(emitter, storage);
    mark_all_ranks(emitter, STC_DO_END);
}

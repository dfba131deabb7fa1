#include "optim/found_inf.h"

#include "program/scalars.h"

stc_status stc_compile_found_inf(stc_auxiliary_builder *builder) {
    STC_TRY(stc_auxiliary_begin(builder, STC_AUX_FOUND_INF, 0));
    stc_value inf_mask = stc_auxiliary_input(builder, STC_SCALAR(STC_I64));
    stc_value losses = stc_auxiliary_input(builder, STC_TYPE(STC_I64, STC_CHECKED_LOSSES));
    STC_APPLY(builder->graph, &stc_op_found_inf, NULL, inf_mask, losses,
              stc_sums_input(builder, 1));
    return stc_auxiliary_compile(builder);
}

static stc_buffer_slice scalars_at(int64_t offset, int64_t count) {
    return (stc_buffer_slice){
        .space = STC_SPACE_SCALARS, .offset = offset, .bytes = count * (int64_t)sizeof(uint64_t)};
}

void stc_lower_found_inf(stc_emitter *emitter, const stc_parameter_storage *storage,
                         const stc_model_signature *signature, int micro_batches, int rank) {
    for (int slot = 0; slot < signature->slots.count; slot++) {
        stc_loss_slot loss = signature->slots.items[slot];
        if (stc_rank_of_layer(storage, loss.layer) != rank ||
            signature->terms.items[loss.term].is_metric)
            continue;
        for (int first = 0; first < micro_batches; first += STC_CHECKED_LOSSES) {
            stc_buffer_slice arguments[] = {
                scalars_at(stc_inf_mask_offset(signature, loss.term), 1),
                scalars_at(stc_loss_offset(signature, micro_batches, first, slot),
                           STC_CHECKED_LOSSES),
                stc_sums_slice(storage, 0, 1),
            };
            stc_emit_call(emitter, rank, stc_outside_actions,
                          stc_auxiliary_id(STC_AUX_FOUND_INF, 0), arguments);
        }
    }
}

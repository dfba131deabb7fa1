#include "fsdp/state.h"

static int served_layer(const stc_fsdp *fsdp, int position) {
    return stc_fsdp_recomputes_at(fsdp, position) ? stc_fsdp_visit_at(fsdp, position)->end - 1
                                                  : stc_fsdp_layer_at(fsdp, position);
}

void stc_fsdp_add_span(stc_fsdp *fsdp, int rank, stc_instruction *about, stc_span_kind kind,
                       int unit) {
    stc_emit_span(fsdp->emitter, rank, kind, about);
    stc_span_label *span = &about->label;
    span->unit = unit;
    if (about->stage < 0)
        return;
    span->during = fsdp->action.kind;
    span->layer = stc_fsdp_layer_at(fsdp, fsdp->position);
    if (kind == STC_SPAN_GATHER) {
        const stc_fsdp_unit *state = stc_fsdp_unit_at(fsdp, rank, unit);
        span->layer = served_layer(fsdp, state->first_read);
        span->last_layer = served_layer(fsdp, state->last_read);
    }
}

stc_work_handle stc_fsdp_start_collective(stc_fsdp *fsdp, int rank, stc_instruction about,
                                          stc_auxiliary_kind kind, int unit,
                                          stc_buffer_slice source, stc_buffer_slice target) {
    stc_fsdp_add_span(fsdp, rank, &about,
                      kind == STC_AUX_ALL_GATHER ? STC_SPAN_GATHER : STC_SPAN_REDUCE, unit);
    return stc_emit_start(fsdp->emitter, rank, about, stc_auxiliary_id(kind, unit),
                          (stc_buffer_slice[]){source, target});
}

#include "program/verify.h"

#include "program/proofs/proofs.h"

stc_status stc_program_verify(const stc_program *program, stc_memory_meter *meter) {
    stc_heap heap = {0};
    stc_status status = STC_OK;
    for (int rank = 0; !status && rank < program->rank_count; rank++) {
        status = stc_verify_memory(program, rank, &heap);
        if (!status)
            status = stc_meter_note(meter, stc_heap_bytes(&heap));
    }
    if (!status)
        status = stc_verify_progress(program, &heap);
    stc_heap_clear(&heap);
    return status;
}

// ---- Rounds ----

static bool same_collectives(const stc_layer_signature *a, const stc_layer_signature *b) {
    bool same = a->collectives.count == b->collectives.count;
    for (int i = 0; same && i < a->collectives.count; i++) {
        stc_layer_collective one = a->collectives.items[i], other = b->collectives.items[i];
        same = one.collective == other.collective && one.axis == other.axis &&
               one.phase == other.phase && one.bytes == other.bytes;
    }
    return same;
}

stc_status stc_verify_round(const stc_model_signature *first, const stc_model_signature *other) {
    if (first == other ||
        !((first && stc_replicas_run_in_step(first)) || (other && stc_replicas_run_in_step(other))))
        return STC_OK;
    if (!first || !other)
        return stc_fail(STC_FAILED, "the round is unsound: a replica would miss its collectives");
    for (int layer = 0; layer < first->layer_count; layer++)
        if (!same_collectives(&first->layers[layer], &other->layers[layer]))
            return stc_fail(STC_FAILED,
                            "the round is unsound: layer %d has other collectives on one replica "
                            "than on another",
                            layer);
    return STC_OK;
}

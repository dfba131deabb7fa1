// Storage is laid out once, for the trainer's example. A later batch may take the layers down
// another path, which must need no more.
#include "fsdp/storage.h"

#include "fsdp/usage.h"
#include "model/model.h"

static stc_status check_tracked(const stc_parameter_storage *s, int layer, stc_parameter buffer) {
    const stc_model *model = s->options.compiled.model;
    STC_REQUIRE(s->states[s->slot_of[buffer.id].unit].weight_replicas.items[0].host_mirror.bytes,
                "layer '%s' tracks moments in buffer '%s' for this batch, but not for the "
                "trainer's example; make it do so in one of the variants",
                stc_model_layer_name(model, layer), stc_model_parameter(model, buffer)->name);
    return STC_OK;
}

// What a layer does with a parameter that the storage has no memory for, or NULL.
static const char *unplanned_use(const stc_parameter_storage *s, int layer,
                                 const stc_layer_argument *argument) {
    int unit = s->slot_of[argument->index].unit;
    const stc_slot *slot = stc_slot_of(s, argument->index);
    if (argument->role == STC_ROLE_ACCUMULATOR)
        return stc_find_accumulator(s, unit, layer) && slot->trained ? NULL : "trains";
    if (!stc_find_weight_replica(s, unit, stc_rank_of_layer(s, layer)))
        return "uses";
    return stc_elements_taken(&s->options.compiled, argument) > slot->padded_count ? "pads" : NULL;
}

static stc_status check_access(const stc_parameter_storage *s, int layer,
                               const stc_layer_argument *argument) {
    const stc_model *model = s->options.compiled.model;
    const char *name = model->parameters.items[argument->index - 1].name;
    STC_REQUIRE(argument->role != STC_ROLE_WEIGHT || !argument->use.written ||
                    !s->units.items[s->slot_of[argument->index].unit].tied,
                "layer '%s' updates buffer '%s', so no other layer may use it",
                stc_model_layer_name(model, layer), name);
    const char *unplanned = unplanned_use(s, layer, argument);
    STC_REQUIRE(!unplanned,
                "layer '%s' %s parameter '%s' for this batch, but not for the trainer's "
                "example; make it do so in one of the variants",
                stc_model_layer_name(model, layer), unplanned, name);
    return STC_OK;
}

stc_status stc_check_storage(const stc_parameter_storage *storage,
                             const stc_model_signature *signature) {
    for (int i = 0; i < signature->moments.count; i++) {
        const stc_moment_slot *slot = &signature->moments.items[i];
        STC_TRY(check_tracked(storage, slot->layer, slot->running.mean));
        STC_TRY(check_tracked(storage, slot->layer, slot->running.variance));
    }
    for (int layer = 0; layer < signature->layer_count; layer++) {
        for (int i = 0; i < signature->layers[layer].arguments.count; i++) {
            const stc_layer_argument *argument = &signature->layers[layer].arguments.items[i];
            if (argument->role == STC_ROLE_WEIGHT || argument->role == STC_ROLE_ACCUMULATOR)
                STC_TRY(check_access(storage, layer, argument));
        }
    }
    return STC_OK;
}

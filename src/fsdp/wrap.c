#include "fsdp/wrap.h"

#include "base/integer.h"
#include "model/mixed_precision.h"
#include "ops/storage/format.h"
#include "ops/update/grad_norm.h"

// A small first bucket lets the reductions begin early in backward.
enum { FIRST_BUCKET_BYTES = 1 << 20 };

static bool is_local(const stc_parameter_usage *usage) {
    return usage->info->options.ignored || usage->info->options.buffer;
}

static int64_t stored_bytes(const stc_parameter_info *info, stc_partitioning partitioning) {
    stc_type type = stc_local_type(info, partitioning);
    return info->options.storage ? stc_storage_bytes(info->options.storage, stc_type_elements(type))
                                 : stc_type_bytes(type);
}

// Numbers runs of whole layers, each of which ends once it has reached its size. Buckets fill in
// reverse, as backward meets them, and count only what is reduced.
static void number_runs(const stc_parameter_usage *usages, int count, const stc_sharding *sharding,
                        stc_partitioning partitioning, int *out_runs) {
    bool buckets = sharding->strategy == STC_SHARD_NONE;
    int64_t cap = buckets                           ? sharding->bucket_bytes
                  : sharding->wrap == STC_WRAP_SIZE ? sharding->unit_bytes
                                                    : 0;
    int64_t bytes = 0, limit = 0;
    const stc_parameter_usage *last = NULL;
    for (int i = 0, run = -1; i < count; i++) {
        int at = buckets ? count - 1 - i : i;
        const stc_parameter_usage *usage = &usages[at];
        bool new_stage = !last || usage->stage != last->stage;
        if (new_stage || (usage->layer != last->layer && bytes >= limit)) {
            limit = buckets && new_stage ? stc_min(cap, FIRST_BUCKET_BYTES) : cap;
            bytes = 0;
            run++;
        }
        if (!usage->tied && !is_local(usage) && (usage->trained || !buckets))
            bytes = stc_size_add(bytes, stored_bytes(usage->info, partitioning));
        out_runs[at] = run;
        last = usage;
    }
}

typedef struct wrapper {
    const stc_parameter_usage *usages;
    const stc_sharding *sharding;
    const stc_compiled_model_options *compiled;
    const stc_unit_optimizer *optimizers;
    int *runs;          // by parameter
    int *first_members; // by unit: its first parameter
} wrapper;

static bool is_by_hand(const wrapper *w) {
    return w->sharding->wrap == STC_WRAP_HAND && w->sharding->strategy != STC_SHARD_NONE;
}

static stc_unit_optimizer optimizer_of(const wrapper *w, const stc_parameter_usage *usage) {
    return w->optimizers[usage->info->options.group];
}

static bool belong_together(const wrapper *w, int first, int second) {
    const stc_parameter_usage *a = &w->usages[first], *b = &w->usages[second];
    // A unit has gradients and optimizer state for all of its parameters or for none.
    bool may_mix = is_by_hand(w) && !is_local(a);
    // Buckets count only what is reduced, so one could hold all of a stage's frozen weights, and
    // offloading would bring them in at once.
    bool by_layer =
        w->sharding->strategy == STC_SHARD_NONE && a->info->options.frozen && !is_local(a);
    return (is_by_hand(w) ? a->hand_unit == b->hand_unit : w->runs[first] == w->runs[second]) &&
           (!by_layer || a->layer == b->layer) && a->stage == b->stage && !a->tied && !b->tied &&
           is_local(a) == is_local(b) && a->info->options.buffer == b->info->options.buffer &&
           a->info->options.transient == b->info->options.transient &&
           a->info->type.dtype == b->info->type.dtype &&
           a->info->options.storage == b->info->options.storage &&
           stc_dtype_used(a->info, w->compiled) == stc_dtype_used(b->info, w->compiled) &&
           (may_mix || a->trained == b->trained) &&
           ((!may_mix && !a->trained) ||
            optimizer_of(w, a).settings == optimizer_of(w, b).settings);
}

static stc_unit new_unit(const wrapper *w, const stc_parameter_usage *usage,
                         stc_shard_layout layout) {
    const stc_sharding alone = {.strategy = STC_SHARD_NONE};
    stc_dtype stored = stc_dtype_stored(usage->info, &w->compiled->precision);
    stc_unit unit = {
        .name = usage->tied || is_local(usage) ? usage->info->name : usage->layer_name,
        .shard_layout =
            is_local(usage) ? stc_shard_layout_of(&alone, (stc_mesh_sizes){1, 1, 1, 1}, 0) : layout,
        .format = usage->info->options.storage,
        .stored = stored,
        .used = stc_dtype_used(usage->info, w->compiled),
        .summed = stc_dtype_summed(stored),
        .reduced = stored == STC_F64 ? STC_F64 : w->compiled->precision.reduction,
        .optimizer = optimizer_of(w, usage),
        .tied = usage->tied,
        .buffers = usage->info->options.buffer,
    };
    if (is_by_hand(w) && !usage->tied && !is_local(usage))
        unit.name = usage->hand_unit ? usage->hand_unit : "root";
    // Backward begins with the root's last layer, so to let it go would only be to gather it again.
    if (is_by_hand(w) && !usage->hand_unit)
        unit.shard_layout.gathers_at_each_use = false;
    return unit;
}

stc_status stc_wrap_parameters(const stc_parameter_usage *usages, int count,
                               const stc_sharding *sharding,
                               const stc_compiled_model_options *compiled,
                               const stc_unit_optimizer *optimizers, stc_shard_layout layout,
                               stc_heap *heap, stc_units *out_units) {
    wrapper w = {usages,
                 sharding,
                 compiled,
                 optimizers,
                 STC_NEW(heap, int, count),
                 STC_NEW(heap, int, count)};
    if (!w.runs || !w.first_members)
        return stc_out_of_memory();
    number_runs(usages, count, sharding, compiled->partitioning, w.runs);
    *out_units = (stc_units){0};
    for (int t = 0; t < count; t++) {
        int index = out_units->count - 1;
        while (index >= 0 && !belong_together(&w, w.first_members[index], t))
            index--;
        if (index < 0) {
            w.first_members[index = out_units->count] = t;
            if (!STC_PUSH(heap, out_units, new_unit(&w, &usages[t], layout)))
                return stc_out_of_memory();
        }
        stc_unit *unit = &out_units->items[index];
        int64_t elements =
            stc_type_elements(stc_local_type(usages[t].info, compiled->partitioning));
        stc_slot slot = {usages[t].id, unit->elements, elements, usages[t].trained,
                         stc_round_up(stc_max(elements, usages[t].padded_count), STC_NORM_BLOCK)};
        STC_PUSH(heap, &unit->slots, slot);
        unit->trained |= slot.trained;
        unit->elements += slot.padded_count;
        STC_REQUIRE(unit->elements < INT64_C(1) << 44, "unit '%s' is larger than any machine",
                    unit->name);
    }
    for (stc_unit *unit = out_units->items; count && unit < out_units->items + out_units->count;
         unit++)
        unit->elements = stc_round_up(stc_max(unit->elements, 1),
                                      (int64_t)STC_NORM_BLOCK * unit->shard_layout.replicas);
    return stc_heap_status(heap);
}

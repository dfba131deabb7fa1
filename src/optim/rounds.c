#include "optim/rounds.h"

#include "optim/optimizer.h"
#include "optim/update_lowering.h"

#include <stdlib.h>

bool stc_takes_whole_tensors(const stc_unit *unit) {
    return stc_rule_of(unit->optimizer.settings)->whole_tensors;
}

static int first_difference(const int64_t *differences, int count) {
    for (int i = 0; i < count; i++)
        if (differences[i])
            return differences[i] < 0 ? -1 : 1;
    return 0;
}

// 0 if the two can be in one round. Other ranks are waiting for the tied units, so they come first.
static int compare_kinds(const stc_whole_tensor *a, const stc_whole_tensor *b) {
    const int64_t differences[] = {b->unit->tied - a->unit->tied,
                                   a->batch - b->batch,
                                   a->holders - b->holders,
                                   a->tp_parts - b->tp_parts,
                                   (int)a->unit->stored - (int)b->unit->stored,
                                   a->unit->optimizer.states - b->unit->optimizer.states};
    return first_difference(differences, STC_COUNT(differences));
}

static int compare_tensors(const void *one, const void *other) {
    const stc_whole_tensor *a = one, *b = other;
    const int64_t differences[] = {compare_kinds(a, b), b->slot->count - a->slot->count,
                                   a->slot->parameter - b->slot->parameter};
    return first_difference(differences, STC_COUNT(differences));
}

static void add_unit(const stc_parameter_storage *storage, int index, int batch, stc_heap *heap,
                     stc_whole_tensors *tensors) {
    const stc_unit *unit = &storage->units.items[index];
    for (const stc_slot *slot = unit->slots.items; slot < unit->slots.items + unit->slots.count;
         slot++) {
        bool placed = stc_info_of_slot(storage, slot)->options.placement.mesh_axis;
        int parts = placed ? stc_storage_mesh(storage).tp : 1;
        if (slot->trained && slot->count)
            STC_PUSH(heap, tensors,
                     (stc_whole_tensor){batch, index, unit, slot, parts,
                                        parts * unit->shard_layout.shards, 0});
    }
}

stc_whole_tensors stc_assign_rounds(const stc_parameter_storage *storage, stc_heap *heap) {
    stc_whole_tensors tensors = {0};
    for (int index = 0, batch = 0, room = 0; index < storage->units.count; index++) {
        const stc_unit *unit = &storage->units.items[index];
        if (!stc_rank_trains_unit(storage, -1, index) || !stc_takes_whole_tensors(unit))
            continue;
        if (!unit->tied &&
            (!room || stc_unit_owner(storage, index) != stc_unit_owner(storage, batch))) {
            batch = index;
            room = storage->shard_layout.shards * stc_storage_mesh(storage).tp;
        }
        room -= !unit->tied;
        add_unit(storage, index, unit->tied ? index : batch, heap, &tensors);
    }
    stc_whole_tensor *all = tensors.items;
    if (tensors.count)
        qsort(all, (size_t)tensors.count, sizeof *all, compare_tensors);
    for (int i = 1; i < tensors.count; i++)
        if (compare_kinds(&all[i - 1], &all[i]) == 0)
            all[i].root = (all[i - 1].root + 1) % all[i].holders;
    return tensors;
}

#include "train/state/save_plan.h"

#include "base/integer.h"
#include "io/saved/step.h"
#include "model/model.h"
#include "train/state/shard_location.h"

#include <inttypes.h>
#include <string.h>

typedef struct save_plan {
    const stc_parameter_storage *storage;
    const stc_train_state *state;
    stc_manifest *manifest;
    const stc_own_files *files;
    bool frozen;    // whether those are frozen files
    int first_file; // the number of rank 0's
} save_plan;

STC_PRINTF(2) static const char *format_name(stc_manifest *manifest, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = stc_heap_format(&manifest->heap, format, arguments);
    va_end(arguments);
    return text;
}

static bool is_saved(const stc_parameter_storage *storage, stc_state state, int id) {
    if (state == STC_WEIGHTS)
        return !stc_info_of_parameter(storage, id)->options.transient;
    return state != STC_GRADIENT && stc_slot_of(storage, id)->trained &&
           (int)(state - STC_FIRST_MOMENT) < stc_unit_of_parameter(storage, id)->optimizer.states;
}

// The replicas that have a parameter of their own.
static int copies_of(const stc_parameter_storage *storage, int id) {
    bool is_shared = stc_unit_of_parameter(storage, id)->shard_layout.replicas > 1;
    return is_shared ? 1 : storage->options.replicas;
}

static stc_saved_parameter entry_of(const stc_frozen_weights *frozen, int id) {
    const stc_parameter_info *info = &frozen->model->parameters.items[id - 1];
    return (stc_saved_parameter){.name = info->name,
                                 .type = info->type,
                                 .storage = info->options.storage,
                                 .omitted = frozen->omitted[id],
                                 .checksum = frozen->checksums[id]};
}

stc_saved_bytes stc_count_saved_bytes(const stc_parameter_storage *storage,
                                      const stc_frozen_weights *frozen) {
    stc_saved_bytes bytes = {0};
    for (int id = 1; id <= frozen->model->parameters.count; id++) {
        stc_saved_parameter entry = entry_of(frozen, id);
        int64_t *sum = stc_frozen_is_shared(frozen, id) ? &bytes.shared : &bytes.own;
        for (stc_state state = STC_WEIGHTS; state <= STC_FOURTH_STATE; state++) {
            int64_t each = stc_saved_slice_bytes(&entry, state, stc_type_elements(entry.type));
            if (is_saved(storage, state, id) && !entry.omitted)
                *sum = stc_size_add(*sum, stc_size_multiply(each, copies_of(storage, id)));
        }
    }
    return bytes;
}

// Without padding.
static stc_shard part_of(const stc_parameter_storage *storage, int id, int tp) {
    return stc_local_range(storage, id, stc_rank_of_holder(storage, (stc_holder){.tp = tp}),
                           STC_WHOLE_RANGE);
}

static stc_interleaving interleaving_of(const stc_parameter_storage *storage, int id) {
    stc_shard part = part_of(storage, id, 0);
    int64_t run = stc_first_run(storage, id, 0, part).count;
    return run < part.count ? (stc_interleaving){stc_tp_parts(storage, id), run}
                            : (stc_interleaving){0};
}

// `range` is of the rank's part, and follows the entry's last slice.
static void add_slice(const save_plan *plan, stc_saved_parameter *entry, int id, stc_state state,
                      int rank, stc_shard range) {
    stc_heap *heap = &plan->manifest->heap;
    const stc_slot *slot = stc_slot_of(plan->storage, id);
    stc_buffer_slice slice;
    if (!stc_locate_range(plan->storage, state, id, range, rank, &slice).count)
        return;
    const stc_saved_slices *slices = &entry->slices[state];
    const stc_saved_slice *last = slices->count ? &slices->items[slices->count - 1] : NULL;
    range.first = last ? last->first + last->count : 0;
    int number = plan->first_file + rank;
    stc_saved_file *file = &plan->manifest->files.items[number];
    STC_PUSH(heap, &entry->slices[state],
             (stc_saved_slice){range.first, range.count, number, file->bytes});
    file->bytes += slice.bytes;

    int place = rank - plan->files->first_rank;
    if (place < 0 || place >= plan->files->ranks)
        return;
    stc_rank_file *own = &plan->files->items[place];
    stc_dtype dtype = stc_saved_dtype(entry, state);
    stc_safetensors_entry header_entry = {
        format_name(plan->manifest, "%s/%s[%" PRId64 ":%" PRId64 "]",
                    stc_saved_state_name(entry, state), entry->name, range.first,
                    range.first + range.count),
        STC_TYPE(dtype, slice.bytes / stc_dtype_bytes(dtype))};
    STC_PUSH(heap, &own->entries, header_entry);
    STC_PUSH(
        heap, &own->origins,
        (stc_tensor_origin){slice, state == STC_WEIGHTS && slot->trained ? entry->name : NULL});
}

// Replicas that hold the same shard have neighbouring pieces, so the pieces' order is not theirs.
static int replica_of_piece(const stc_shard_layout *layout, int piece) {
    int sharing = layout->replicas / layout->shards;
    return piece % sharing * layout->shards + piece / sharing;
}

// Of the ranks that have the same part of an ignored parameter, the first saves it.
static void add_part(const save_plan *plan, stc_saved_parameter *entry, int id, stc_state state,
                     int tp) {
    const stc_parameter_storage *storage = plan->storage;
    const stc_unit *unit = stc_unit_of_parameter(storage, id);
    const stc_shard_layout *layout = &unit->shard_layout;
    int64_t end = part_of(storage, id, tp).count;
    stc_holder holder = {stc_first_owner(storage, storage->slot_of[id].unit), .tp = tp};
    for (int piece = 0; piece < layout->replicas; piece++) {
        stc_overlap held =
            stc_slot_overlap(unit, stc_slot_of(storage, id), piece, layout->replicas);
        stc_shard range = {held.in_parameter, stc_min(held.count, end - held.in_parameter)};
        holder.replica =
            entry->replica * stc_storage_mesh(storage).cp + replica_of_piece(layout, piece);
        if (range.count > 0)
            add_slice(plan, entry, id, state, stc_rank_of_holder(storage, holder), range);
    }
}

static void add_slices(const save_plan *plan, int64_t element_bytes) {
    for (int index = 0, id = 1; index < plan->manifest->parameters.count; index++) {
        stc_saved_parameter *entry = &plan->manifest->parameters.items[index];
        while (stc_info_of_parameter(plan->storage, id)->name != entry->name)
            id++; // entries come in the model's order
        if (entry->omitted || stc_frozen_is_shared(&plan->state->frozen, id) != plan->frozen)
            continue;
        entry->interleaving = interleaving_of(plan->storage, id);
        for (stc_state state = STC_WEIGHTS; state <= STC_FOURTH_STATE; state++) {
            if (!is_saved(plan->storage, state, id) ||
                stc_dtype_bytes(stc_saved_dtype(entry, state)) != element_bytes)
                continue;
            for (int tp = 0; tp < stc_tp_parts(plan->storage, id); tp++)
                add_part(plan, entry, id, state, tp);
        }
    }
}

static stc_status add_files(const save_plan *plan) {
    stc_manifest *manifest = plan->manifest;
    const stc_own_files *files = plan->files;
    for (int rank = 0; rank < stc_storage_world_size(plan->storage); rank++) {
        const char *name = format_name(
            manifest, plan->frozen ? STC_FROZEN_FILE_FORMAT : STC_RANK_FILE_FORMAT, rank);
        STC_PUSH(&manifest->heap, &manifest->files, (stc_saved_file){.name = name});
    }
    STC_TRY(stc_heap_status(&manifest->heap));
    for (int index = 0; index < files->ranks; index++) {
        files->items[index].rank = files->first_rank + index;
        files->items[index].number = plan->first_file + files->items[index].rank;
    }
    // The widest come first, so that every tensor is aligned to its elements.
    for (int64_t element_bytes = sizeof(double); element_bytes; element_bytes /= 2)
        add_slices(plan, element_bytes);
    STC_TRY(stc_heap_status(&manifest->heap));
    for (int index = 0; index < files->ranks; index++)
        STC_TRY(stc_rank_file_lay_out(&files->items[index], &manifest->heap));
    return STC_OK;
}

static void name_optimizer(const save_plan *plan, stc_saved_parameter *entry, int id) {
    const stc_optimizer *optimizer = stc_unit_of_parameter(plan->storage, id)->optimizer.settings;
    const stc_optimizer_rule *rule = stc_rule_of(optimizer);
    if (!stc_slot_of(plan->storage, id)->trained ||
        (stc_fused_op_of(optimizer) && strcmp(rule->name, plan->manifest->optimizer) == 0))
        return;
    entry->optimizer = rule->name;
    memcpy(entry->state_names, rule->states, sizeof rule->states);
}

static void add_entries(const save_plan *plan) {
    for (int id = 1; id <= plan->state->model->parameters.count; id++) {
        stc_saved_parameter entry = entry_of(&plan->state->frozen, id);
        entry.updates = plan->state->parameters.progress[id].updates;
        entry.frozen = plan->state->parameters.progress[id].frozen;
        name_optimizer(plan, &entry, id);
        int copies = is_saved(plan->storage, STC_WEIGHTS, id) ? copies_of(plan->storage, id) : 0;
        for (; entry.replica < copies; entry.replica++)
            STC_PUSH(&plan->manifest->heap, &plan->manifest->parameters, entry);
    }
}

stc_status stc_plan_save(const stc_parameter_storage *storage, const stc_train_state *state,
                         stc_manifest *manifest, const stc_own_files *files) {
    save_plan plan = {storage, state, manifest, files, false, 0};
    stc_train_state_describe(state, manifest);
    add_entries(&plan);
    return add_files(&plan);
}

stc_status stc_plan_frozen_files(const stc_parameter_storage *storage, const stc_train_state *state,
                                 stc_manifest *manifest, const stc_own_files *files) {
    return add_files(&(save_plan){storage, state, manifest, files, true, manifest->files.count});
}

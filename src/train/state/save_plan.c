#include "train/state/save_plan.h"

#include "base/integer.h"
#include "io/saved/step.h"
#include "model/model.h"
#include "train/state/shard_location.h"

#include <inttypes.h>

typedef struct save_plan {
    const stc_parameter_storage *storage;
    stc_manifest *manifest;
    stc_rank_file *files;
    int file_count;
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
        return !storage->options.compiled.model->parameters.items[id - 1].options.transient;
    return state != STC_GRADIENT && stc_slot_of(storage, id)->trained &&
           (int)(state - STC_FIRST_MOMENT) < storage->options.optimizer_states;
}

// The replicas that have a parameter of their own.
static int copies_of(const stc_parameter_storage *storage, int id) {
    return storage->options.replicas / stc_unit_of_parameter(storage, id)->shard_layout.replicas;
}

int64_t stc_saved_tensor_bytes(const stc_parameter_storage *storage) {
    int64_t bytes = 0;
    for (int id = 1; id <= storage->options.compiled.model->parameters.count; id++) {
        int64_t count = stc_size_multiply(stc_slot_of(storage, id)->count, copies_of(storage, id));
        for (stc_state state = STC_WEIGHTS; state <= STC_SECOND_MOMENT; state++) {
            int64_t size =
                stc_dtype_bytes(stc_state_dtype(stc_unit_of_parameter(storage, id), state));
            if (is_saved(storage, state, id))
                bytes = stc_size_add(bytes, stc_size_multiply(count, size));
        }
    }
    return bytes;
}

static void add_slice(const save_plan *plan, stc_saved_parameter *entry, int id, stc_state state,
                      int replica) {
    const stc_parameter_storage *storage = plan->storage;
    stc_heap *heap = &plan->manifest->heap;
    const stc_unit *unit = stc_unit_of_parameter(storage, id);
    const stc_slot *slot = stc_slot_of(storage, id);
    int index = storage->slot_of[id].unit;
    int rank = stc_first_owner(storage, index) + replica;
    stc_overlap piece = stc_slot_overlap(unit, slot, stc_piece_of(&unit->shard_layout, replica),
                                         unit->shard_layout.replicas);
    stc_buffer_slice slice;
    stc_shard range = stc_locate_range(storage, state, id,
                                       (stc_shard){piece.in_parameter, piece.count}, rank, &slice);
    if (!range.count)
        return;
    stc_saved_file *file = &plan->manifest->files.items[rank];
    STC_PUSH(heap, &entry->slices[state],
             (stc_saved_slice){range.first, range.count, rank, file->bytes});
    file->bytes += slice.bytes;

    int own = rank - plan->files[0].rank;
    if (own < 0 || own >= plan->file_count)
        return;
    stc_safetensors_entry header_entry = {
        format_name(plan->manifest, "%s/%s[%" PRId64 ":%" PRId64 "]", stc_saved_state_name(state),
                    entry->name, range.first, range.first + range.count),
        STC_TYPE(stc_state_dtype(unit, state), range.count)};
    STC_PUSH(heap, &plan->files[own].entries, header_entry);
    STC_PUSH(
        heap, &plan->files[own].origins,
        (stc_tensor_origin){slice, state == STC_WEIGHTS && slot->trained ? entry->name : NULL});
}

// Replicas that hold the same shard have neighbouring pieces, so the pieces' order is not theirs.
static int replica_of_piece(const stc_shard_layout *layout, int piece) {
    int sharing = layout->replicas / layout->shards;
    return piece % sharing * layout->shards + piece / sharing;
}

static void add_slices(const save_plan *plan, int64_t element_bytes) {
    for (int index = 0, id = 1; index < plan->manifest->parameters.count; index++) {
        stc_saved_parameter *entry = &plan->manifest->parameters.items[index];
        while (plan->storage->options.compiled.model->parameters.items[id - 1].name != entry->name)
            id++; // entries come in the model's order
        const stc_shard_layout *layout = &stc_unit_of_parameter(plan->storage, id)->shard_layout;
        for (stc_state state = STC_WEIGHTS; state <= STC_SECOND_MOMENT; state++) {
            if (!is_saved(plan->storage, state, id) ||
                stc_dtype_bytes(stc_saved_dtype(entry, state)) != element_bytes)
                continue;
            for (int piece = 0; piece < layout->replicas; piece++)
                add_slice(plan, entry, id, state, entry->replica + replica_of_piece(layout, piece));
        }
    }
}

static void add_entries(const stc_parameter_storage *storage,
                        const stc_parameter_groups *parameters, stc_manifest *manifest) {
    const stc_model *model = storage->options.compiled.model;
    for (int rank = 0; rank < stc_storage_world_size(storage); rank++)
        STC_PUSH(&manifest->heap, &manifest->files,
                 (stc_saved_file){.name = format_name(manifest, STC_RANK_FILE_FORMAT, rank)});
    for (int id = 1; id <= model->parameters.count; id++) {
        stc_saved_parameter entry = {.name = model->parameters.items[id - 1].name,
                                     .type = model->parameters.items[id - 1].type,
                                     .updates = parameters->progress[id].updates,
                                     .frozen = parameters->progress[id].frozen};
        for (; is_saved(storage, STC_WEIGHTS, id) && entry.replica < copies_of(storage, id);
             entry.replica++)
            STC_PUSH(&manifest->heap, &manifest->parameters, entry);
    }
}

stc_status stc_plan_save(const stc_parameter_storage *storage, const stc_train_state *state,
                         stc_manifest *manifest, stc_rank_file *files, int file_count) {
    stc_train_state_describe(state, manifest);
    add_entries(storage, &state->parameters, manifest);
    STC_TRY(stc_heap_status(&manifest->heap));

    // The widest come first, so that every tensor is aligned to its elements.
    for (int64_t element_bytes = sizeof(double); element_bytes; element_bytes /= 2)
        add_slices(&(save_plan){storage, manifest, files, file_count}, element_bytes);
    return stc_heap_status(&manifest->heap);
}

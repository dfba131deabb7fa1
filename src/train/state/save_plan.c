#include "train/state/save_plan.h"

#include "base/integer.h"
#include "io/saved/step.h"
#include "model/model.h"
#include "train/state/shard_location.h"

#include <inttypes.h>

typedef struct inventory {
    const stc_trainer *trainer;
    stc_manifest *manifest;
    stc_rank_file *files;
    int file_count;
} inventory;

STC_PRINTF(2) static const char *name(stc_manifest *manifest, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = stc_heap_format(&manifest->heap, format, arguments);
    va_end(arguments);
    return text;
}

static bool is_saved(const stc_trainer *trainer, stc_state state, int id) {
    if (state == STC_WEIGHTS)
        return !trainer->model->parameters.items[id - 1].options.transient;
    return state != STC_GRADIENT && stc_slot_of(&trainer->placement.storage, id)->trained &&
           (int)(state - STC_FIRST_MOMENT) < stc_optimizer_states(&trainer->options.optimizer);
}

static const stc_unit *unit_of(const stc_trainer *trainer, int id) {
    return stc_unit_at(trainer, trainer->placement.storage.slot_of[id].unit);
}

// The replicas that have a parameter of their own.
static int copies_of(const stc_trainer *trainer, int id) {
    return trainer->options.replicas / unit_of(trainer, id)->shard_layout.replicas;
}

int64_t stc_trainer_saved_bytes(const stc_trainer *trainer) {
    int64_t bytes = 0;
    for (int id = 1; id <= trainer->model->parameters.count; id++) {
        int64_t count = stc_size_multiply(stc_slot_of(&trainer->placement.storage, id)->count,
                                          copies_of(trainer, id));
        for (stc_state state = STC_WEIGHTS; state <= STC_SECOND_MOMENT; state++) {
            int64_t size = stc_dtype_bytes(stc_state_dtype(unit_of(trainer, id), state));
            if (is_saved(trainer, state, id))
                bytes = stc_size_add(bytes, stc_size_multiply(count, size));
        }
    }
    return bytes;
}

static void add_slice(const inventory *v, stc_saved_parameter *entry, int id, stc_state state,
                      int replica) {
    const stc_trainer *trainer = v->trainer;
    stc_heap *heap = &v->manifest->heap;
    const stc_unit *unit = unit_of(trainer, id);
    const stc_slot *slot = stc_slot_of(&trainer->placement.storage, id);
    int index = trainer->placement.storage.slot_of[id].unit;
    int rank = stc_first_owner(trainer, index) + replica;
    stc_overlap piece = stc_slot_overlap(unit, slot, stc_piece_of(&unit->shard_layout, replica),
                                         unit->shard_layout.replicas);
    stc_shard_location held = stc_locate_shard(trainer, state, index, rank);
    stc_shard range = stc_narrow_location(trainer, state, (stc_parameter){id},
                                          (stc_shard){piece.in_parameter, piece.count}, &held);
    if (!range.count)
        return;
    stc_saved_file *file = &v->manifest->files.items[rank];
    (void)STC_PUSH(heap, &entry->slices[state],
                   (stc_saved_slice){range.first, range.count, rank, file->bytes});
    file->bytes += held.place.bytes;

    int own = rank - v->files[0].rank;
    if (own < 0 || own >= v->file_count)
        return;
    stc_safetensors_entry heading = {name(v->manifest, "%s/%s[%" PRId64 ":%" PRId64 "]",
                                          stc_saved_state_name(state), entry->name, range.first,
                                          range.first + range.count),
                                     STC_TYPE(stc_state_dtype(unit, state), range.count)};
    (void)STC_PUSH(heap, &v->files[own].headings, heading);
    (void)STC_PUSH(heap, &v->files[own].origins,
                   (stc_tensor_origin){held.place,
                                       state == STC_WEIGHTS && slot->trained ? entry->name : NULL});
}

// Replicas that hold the same shard have neighbouring pieces, so the pieces' order is not theirs.
static int replica_of_piece(const stc_shard_layout *a, int piece) {
    int sharing = a->replicas / a->shards;
    return piece % sharing * a->shards + piece / sharing;
}

static void add_slices(const inventory *v, int64_t element_bytes) {
    for (int index = 0, id = 1; index < v->manifest->parameters.count; index++) {
        stc_saved_parameter *entry = &v->manifest->parameters.items[index];
        while (v->trainer->model->parameters.items[id - 1].name != entry->name)
            id++; // entries come in the model's order
        const stc_shard_layout *a = &unit_of(v->trainer, id)->shard_layout;
        for (stc_state state = STC_WEIGHTS; state <= STC_SECOND_MOMENT; state++) {
            if (!is_saved(v->trainer, state, id) ||
                stc_dtype_bytes(stc_saved_dtype(entry, state)) != element_bytes)
                continue;
            for (int piece = 0; piece < a->replicas; piece++)
                add_slice(v, entry, id, state, entry->replica + replica_of_piece(a, piece));
        }
    }
}

static void add_entries(const stc_trainer *trainer, stc_manifest *m) {
    const stc_model *model = trainer->model;
    for (int rank = 0; rank < stc_all_ranks(trainer); rank++)
        (void)STC_PUSH(&m->heap, &m->files,
                       (stc_saved_file){.name = name(m, STC_RANK_FILE_FORMAT, rank)});
    for (int index = 0; index < model->scalars.count; index++)
        (void)STC_PUSH(
            &m->heap, &m->scalars,
            (stc_saved_scalar){model->scalars.items[index].name, trainer->named_scalars[index]});
    for (int id = 1; id <= model->parameters.count; id++) {
        stc_saved_parameter entry = {.name = model->parameters.items[id - 1].name,
                                     .type = model->parameters.items[id - 1].type,
                                     .updates = trainer->parameters[id].updates,
                                     .frozen = trainer->parameters[id].frozen};
        for (; is_saved(trainer, STC_WEIGHTS, id) && entry.replica < copies_of(trainer, id);
             entry.replica++)
            (void)STC_PUSH(&m->heap, &m->parameters, entry);
    }
}

stc_status stc_plan_save(const stc_trainer *trainer, stc_manifest *manifest, stc_rank_file *files,
                         int file_count) {
    manifest->step = trainer->step.number - 1;
    manifest->optimizer = stc_saved_optimizer_name(trainer);
    manifest->learning_rate = trainer->options.optimizer.learning_rate;
    manifest->loss_scale =
        trainer->options.precision.parameters == STC_F16 ? trainer->loss_scale : 0;
    manifest->good_steps = trainer->good_steps;
    manifest->variant = trainer->variant;
    add_entries(trainer, manifest);
    STC_TRY(stc_heap_status(&manifest->heap));

    // The widest come first, so that every tensor is aligned to its elements.
    for (int64_t element_bytes = sizeof(double); element_bytes; element_bytes /= 2)
        add_slices(&(inventory){trainer, manifest, files, file_count}, element_bytes);
    return stc_heap_status(&manifest->heap);
}

#include "optim/whole_tensors.h"

#include "collectives/ops/async_collective.h"
#include "ops/pieces.h"
#include "optim/rule_step.h"
#include "optim/unit_update.h"

// A root has the tp ranks' parts one after another, each with its padding.
static int64_t gathered_elements(const stc_whole_tensor *t) {
    return t->slot->count * t->tp_parts;
}

static int auxiliary_of(stc_auxiliary_kind kind, const stc_whole_tensor *t) {
    return stc_auxiliary_id(kind, t->slot->parameter - 1);
}

// ---- Gathering and scattering ----

static stc_group *holders_of(const stc_whole_tensor *t, const stc_mesh *mesh) {
    return t->tp_parts == 1            ? mesh->shards
           : t->tp_parts == t->holders ? mesh->tensor
                                       : mesh->shards_and_tensor;
}

// The inputs of the update that travel: all of the tensors there, and all but the gradient back.
static int list_travelling(const stc_unit *unit, bool gathering, int *out_inputs) {
    int count = 0;
    for (int i = STC_UPDATE_WEIGHT; i < stc_update_inputs_of(unit); i++)
        if (gathering || i != STC_UPDATE_GRADIENT)
            out_inputs[count++] = i;
    return count;
}

static void add_routes(stc_async_collective *async, int tensor, const stc_whole_tensor *t,
                       bool gathering) {
    int own = async->group->rank;
    for (int holder = 0; holder < t->holders; holder++) {
        stc_overlap held =
            stc_slot_overlap(t->unit, t->slot, holder / t->tp_parts, t->unit->shard_layout.shards);
        int64_t part = holder % t->tp_parts * t->slot->count;
        stc_route *to_root = stc_async_collective_route(async, tensor, t->root);
        stc_route *to_holder = stc_async_collective_route(async, tensor, holder);
        if (own == holder)
            *(gathering ? &to_root->sent : &to_root->received) =
                (stc_element_range){held.count > 0, held.in_part, held.count};
        if (own == t->root)
            *(gathering ? &to_holder->received : &to_holder->sent) =
                (stc_element_range){held.count > 0, part + held.in_parameter, held.count};
    }
}

// Its results are arguments, and it changes only the elements that arrive. So a scatter leaves the
// rest of each shard as it is.
static stc_status compile_exchange(stc_auxiliary_builder *b, const stc_whole_tensor *t,
                                   const char *name, stc_group *holders, bool gathering) {
    STC_TRY(stc_auxiliary_begin(b, gathering ? STC_AUX_GATHER_WHOLE : STC_AUX_SCATTER_WHOLE,
                                t->slot->parameter - 1));
    int inputs[STC_MOST_UPDATE_INPUTS], count = list_travelling(t->unit, gathering, inputs);
    stc_label label = stc_label_make(STC_ALL_TO_ALL, t->unit->stored,
                                     "a %s of parameter '%.100s' for its optimizer",
                                     gathering ? "gather" : "scatter", name);
    stc_async_collective *async = stc_async_collective_create(b->graph, holders, label, count);
    if (!async)
        return stc_out_of_memory();
    int64_t shard = t->unit->elements / t->unit->shard_layout.shards, whole = gathered_elements(t);
    stc_value sources[STC_MOST_UPDATE_INPUTS], targets[STC_MOST_UPDATE_INPUTS];
    for (int i = 0; i < count; i++) {
        stc_dtype dtype = stc_update_dtype(t->unit, inputs[i]);
        sources[i] = stc_auxiliary_input(b, STC_TYPE(dtype, gathering ? shard : whole));
        async->recv_buffers[i] = STC_TYPE(dtype, gathering ? whole : shard);
        add_routes(async, i, t, gathering);
    }
    stc_async_collective_record(b->graph, async, sources, targets);
    for (int i = 0; i < count; i++)
        stc_auxiliary_result(b, targets[i]);
    return stc_auxiliary_compile(b);
}

// ---- The step ----

// How many runs of the whole each tp rank has.
static int64_t runs_of(const stc_parameter_info *info) {
    int64_t runs = info->options.placement.parts;
    for (int axis = 0; axis < info->options.placement.axis; axis++)
        runs *= info->type.shape[axis];
    return runs;
}

// It is always a copy, so no result of the step is a view of what is about to be overwritten.
static stc_value to_whole(stc_graph *graph, stc_value gathered, const stc_whole_tensor *t,
                          const stc_parameter_info *info) {
    stc_type type = info->type;
    type.dtype = stc_value_type(graph, gathered).dtype;
    stc_value in_order = stc_swap_blocks(graph, gathered, t->tp_parts, runs_of(info));
    return stc_reshape(graph, stc_slice(graph, in_order, 0, 0, stc_type_elements(type)), type);
}

// Only a parameter of one run has padding, which stays where it is.
static stc_value to_gathered(stc_graph *graph, stc_value whole, const stc_whole_tensor *t,
                             const stc_parameter_info *info) {
    return stc_swap_blocks(graph, whole, runs_of(info), t->tp_parts);
}

static stc_status compile_step(stc_auxiliary_builder *b, const stc_parameter_storage *storage,
                               const stc_whole_tensor *t, bool is_root) {
    const stc_parameter_info *info = stc_info_of_slot(storage, t->slot);
    const stc_optimizer *optimizer = t->unit->optimizer.settings;
    int id = t->slot->parameter, count = stc_update_inputs_of(t->unit);
    stc_value inputs[STC_MOST_UPDATE_INPUTS], whole[STC_MOST_UPDATE_INPUTS];
    STC_TRY(stc_auxiliary_begin(b, STC_AUX_RULE_STEP, id - 1));
    stc_declare_update_inputs(b, storage, t->unit, gathered_elements(t), inputs);
    if (!is_root)
        return stc_auxiliary_compile(b);
    for (int i = 0; i < count; i++)
        whole[i] = i < STC_UPDATE_WEIGHT ? inputs[i] : to_whole(b->graph, inputs[i], t, info);
    stc_record_rule(b->graph, optimizer, id, whole);
    for (int i = STC_UPDATE_WEIGHT; i < count; i++)
        whole[i] = to_gathered(b->graph, whole[i], t, info);
    stc_store_rule_results(b->graph, optimizer, (stc_segment){id, 0, stc_type_elements(info->type)},
                           inputs, whole, 0);
    STC_TRY(stc_rule_status(b->graph, optimizer, info->name));
    return stc_auxiliary_compile(b);
}

static stc_status compile_tensor(stc_auxiliary_builder *b, const stc_parameter_storage *storage,
                                 const stc_whole_tensor *t, const stc_mesh *mesh, int rank) {
    if (t->holders == 1)
        return compile_step(b, storage, t, true);
    const char *name = stc_info_of_slot(storage, t->slot)->name;
    stc_group *holders = holders_of(t, mesh);
    STC_TRY(compile_exchange(b, t, name, holders, true));
    STC_TRY(compile_exchange(b, t, name, holders, false));
    return compile_step(b, storage, t, rank < 0 || holders->rank == t->root);
}

stc_status stc_compile_whole_tensor_steps(stc_auxiliary_builder *builder,
                                          const stc_parameter_storage *storage,
                                          const stc_mesh *mesh, int rank) {
    stc_heap heap = {0};
    stc_whole_tensors all = stc_assign_rounds(storage, &heap);
    stc_status status = stc_heap_status(&heap);
    for (int i = 0; !status && i < all.count; i++)
        if (rank < 0 || stc_unit_owner(storage, all.items[i].unit_index) == rank)
            status = compile_tensor(builder, storage, &all.items[i], mesh, rank);
    stc_heap_clear(&heap);
    return status;
}

// ---- Lowering ----

typedef struct round_lowering {
    stc_update_lowering *update;
    int owner;
    const stc_unit_update *units;                      // by index
    stc_buffer_slice gathered[STC_MOST_UPDATE_INPUTS]; // with room for the round's largest
} round_lowering;

// A lone holder has the tensor in its shards.
static stc_buffer_slice whole_slice(const round_lowering *r, const stc_whole_tensor *t, int input) {
    stc_buffer_slice own = r->units[t->unit_index].on_device[input];
    if (input < STC_UPDATE_WEIGHT)
        return own;
    stc_dtype dtype = stc_update_dtype(t->unit, input);
    return t->holders == 1 ? stc_slice_elements(own, dtype, t->slot->first, t->slot->count)
                           : stc_slice_elements(r->gathered[input], dtype, 0, gathered_elements(t));
}

static void emit_exchange(const round_lowering *r, const stc_whole_tensor *t, bool gathering) {
    int inputs[STC_MOST_UPDATE_INPUTS], count = list_travelling(t->unit, gathering, inputs);
    stc_buffer_slice arguments[2 * STC_MOST_UPDATE_INPUTS];
    for (int i = 0; i < count; i++) {
        arguments[gathering ? i : count + i] = r->units[t->unit_index].on_device[inputs[i]];
        arguments[gathering ? count + i : i] = whole_slice(r, t, inputs[i]);
    }
    stc_emit_call(r->update->emitter, r->owner, stc_in_update,
                  auxiliary_of(gathering ? STC_AUX_GATHER_WHOLE : STC_AUX_SCATTER_WHOLE, t),
                  arguments);
}

static void emit_step(const round_lowering *r, const stc_whole_tensor *t) {
    stc_buffer_slice arguments[STC_MOST_UPDATE_INPUTS];
    for (int i = 0; i < stc_update_inputs_of(t->unit); i++)
        arguments[i] = whole_slice(r, t, i);
    stc_emit_call(r->update->emitter, r->owner, stc_in_update, auxiliary_of(STC_AUX_RULE_STEP, t),
                  arguments);
}

static void lower_round(round_lowering *r, const stc_whole_tensor *first,
                        const stc_whole_tensor *end) {
    bool shared = first->holders > 1;
    for (int i = STC_UPDATE_WEIGHT; shared && i < stc_update_inputs_of(first->unit); i++)
        r->gathered[i] = stc_emit_unit_allocation(
            r->update->emitter, r->owner,
            gathered_elements(first) * stc_dtype_bytes(stc_update_dtype(first->unit, i)));
    for (const stc_whole_tensor *t = first; shared && t < end; t++)
        emit_exchange(r, t, true);
    for (const stc_whole_tensor *t = first; t < end; t++)
        emit_step(r, t);
    for (const stc_whole_tensor *t = first; shared && t < end; t++)
        emit_exchange(r, t, false);
}

// A unit's update begins with the first round that has one of its tensors, and ends with the last.
void stc_lower_whole_tensor_steps(stc_update_lowering *update) {
    stc_heap *heap = &update->emitter->heap;
    stc_whole_tensors all = stc_assign_rounds(update->storage, heap);
    if (!all.count)
        return;
    stc_unit_update *units = STC_NEW(heap, stc_unit_update, update->storage->units.count);
    int *left = STC_NEW(heap, int, update->storage->units.count);
    if (!units || !left)
        return;
    for (int i = 0; i < all.count; i++)
        left[all.items[i].unit_index]++;
    for (int first = 0, end = 0; first < all.count; first = end) {
        do {
            int unit = all.items[end].unit_index;
            if (!units[unit].stored[STC_UPDATE_SETTINGS].bytes)
                units[unit] = stc_begin_unit_update(update, unit);
        } while (++end < all.count && all.items[end].root);
        round_lowering r = {update, stc_unit_owner(update->storage, all.items[first].unit_index),
                            .units = units};
        lower_round(&r, &all.items[first], &all.items[end]);
        for (int i = first; i < end; i++)
            if (--left[all.items[i].unit_index] == 0)
                stc_end_unit_update(update, &units[all.items[i].unit_index]);
    }
}

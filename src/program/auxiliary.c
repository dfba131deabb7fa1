#include "program/auxiliary.h"

#include "model/model.h"

// There are no more units than parameters.
int stc_auxiliary_id(stc_auxiliary_kind kind, int unit) {
    return (int)kind * STC_MAX_PARAMETERS + unit;
}

const stc_executable *stc_auxiliary_find(const stc_auxiliaries *auxiliaries, int id) {
    const stc_auxiliary *first = auxiliaries->list.items;
    for (int count = auxiliaries->list.count; count > 1; count -= count / 2)
        if (first[count / 2].id <= id)
            first += count / 2;
    return &first->executable;
}

int64_t stc_auxiliaries_bytes(const stc_auxiliaries *auxiliaries) {
    int64_t bytes = stc_heap_bytes(&auxiliaries->heap);
    for (int i = 0; i < auxiliaries->list.count; i++)
        bytes +=
            (int64_t)sizeof(stc_graph) + stc_heap_bytes(&auxiliaries->list.items[i].graph->heap);
    return bytes;
}

void stc_auxiliaries_clear(stc_auxiliaries *auxiliaries) {
    for (int i = 0; i < auxiliaries->list.count; i++)
        stc_graph_destroy(auxiliaries->list.items[i].graph);
    stc_heap_clear(&auxiliaries->heap);
    *auxiliaries = (stc_auxiliaries){0};
}

stc_status stc_auxiliary_begin(stc_auxiliary_builder *builder, stc_auxiliary_kind kind, int unit) {
    stc_auxiliaries *set = builder->auxiliaries;
    stc_auxiliary added = {.id = stc_auxiliary_id(kind, unit)};
    if (!STC_PUSH(&set->heap, &set->list, added))
        return stc_out_of_memory();
    stc_auxiliary *place = &set->list.items[set->list.count - 1];
    for (; place > set->list.items && place[-1].id > added.id; place--)
        *place = place[-1];
    *place = added;
    STC_TRY(stc_graph_create(NULL, &place->graph));
    builder->graph = place->graph;
    builder->executable = &place->executable;
    builder->arguments.count = 0;
    return STC_OK;
}

stc_value stc_auxiliary_input(stc_auxiliary_builder *builder, stc_type type) {
    stc_value value = stc_input(builder->graph, STC_INPUT_CONSTANT, type);
    STC_PUSH(&builder->auxiliaries->heap, &builder->arguments, (stc_argument){.value = value});
    return value;
}

void stc_auxiliary_result(stc_auxiliary_builder *builder, stc_value value) {
    STC_PUSH(&builder->auxiliaries->heap, &builder->arguments,
             (stc_argument){.value = value, .result = true});
}

stc_status stc_auxiliary_compile(stc_auxiliary_builder *builder) {
    stc_heap *heap = &builder->auxiliaries->heap;
    STC_TRY(stc_heap_status(heap));
    // An auxiliary is one phase, even where its nodes came from a gradient rule.
    for (int n = 0; n < builder->graph->nodes.count; n++)
        builder->graph->nodes.items[n].backward = false;
    stc_compile_options options = {.backend = builder->backend,
                                   .arguments = builder->arguments.items,
                                   .argument_count = builder->arguments.count};
    return stc_compile(builder->graph, &options, heap, builder->executable);
}

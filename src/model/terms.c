// The terms of the loss and the metrics, as layers add them.
#include "model/scope.h"

#include "model/batch/batch.h"
#include "model/metric_name.h"

#include <string.h>

static bool check_term(stc_scope *scope, const stc_term *term, stc_value sum) {
    stc_graph *graph = scope->graph;
    const char *kind = stc_term_kind(term);
    stc_type type = stc_value_type(graph, sum);
    const stc_batch_tensor *counted =
        stc_batch_find(scope->compiler->compiled->shapes, term->counted);
    bool counts = term->divisor == STC_PER_TARGET || term->divisor == STC_PER_ELEMENT;
    if (!stc_graph_check_value(graph, sum, "%s '%s'", kind, term->name))
        return false;
    if (!sum.id || type.axes != 0 || !stc_dtype_is_real(type.dtype))
        stc_graph_fail(graph, "%s '%s' must be a real scalar, not %s", kind, term->name,
                       sum.id ? stc_type_describe(type).text : "an absent value");
    else if ((unsigned)term->divisor > STC_PER_STEP)
        stc_graph_fail(graph, "%s '%s' has no known divisor", kind, term->name);
    else if (counts && (!counted || counted->split_axis == STC_UNSPLIT))
        stc_graph_fail(graph, "%s '%s' counts '%s', but the batch splits no tensor of that name",
                       kind, term->name, term->counted);
    else if (term->divisor == STC_PER_TARGET && stc_dtype_is_real(counted->type.dtype))
        stc_graph_fail(graph, "%s '%s' counts the targets in '%s', which must then be integers",
                       kind, term->name, term->counted);
    return stc_graph_ok(graph);
}

// A metric may have the name of a loss term. The count if there is no such term yet.
static int find_term(const stc_model_signature *signature, const stc_term *term) {
    int index = 0;
    while (index < signature->terms.count &&
           (signature->terms.items[index].is_metric != term->is_metric ||
            strcmp(signature->terms.items[index].name, term->name) != 0))
        index++;
    return index;
}

static void add_term(stc_scope *scope, stc_term term, stc_value sum) {
    stc_graph *graph = scope->graph;
    if (graph->options.mode == STC_PREDICT)
        return;
    stc_heap *heap = &scope->compiler->compiled->heap;
    stc_model_signature *signature = &scope->compiler->compiled->signature;
    term.name = stc_heap_string(heap, term.name);
    term.counted = stc_heap_string(heap, term.counted ? term.counted : "");
    term.dtype = stc_value_type(graph, sum).dtype;
    if (!term.name || !term.counted || !check_term(scope, &term, sum))
        return;

    int index = find_term(signature, &term);
    if (index == signature->terms.count)
        STC_PUSH(heap, &signature->terms, term);
    else if (!stc_term_equal(&signature->terms.items[index], &term))
        stc_graph_fail(graph, "%s '%s' was added before with another divisor or dtype",
                       stc_term_kind(&term), term.name);
    if (stc_count_metrics(signature) > STC_MAX_METRICS)
        stc_graph_fail(graph, "metric '%s' is one more than the %d that a model may have",
                       term.name, STC_MAX_METRICS);
    STC_PUSH(&scope->compiler->heap, &scope->losses,
             (stc_graph_argument){signature->slots.count, sum});
    STC_PUSH(heap, &signature->slots, (stc_loss_slot){.term = index, .layer = scope->layer});
}

void stc_add_loss(stc_graph *graph, const char *name, stc_value sum, stc_divisor divisor,
                  const char *counted) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    if (scope)
        add_term(scope, (stc_term){.name = name, .divisor = divisor, .counted = counted}, sum);
}

void stc_add_metric(stc_graph *graph, const char *name, stc_value sum, stc_divisor divisor,
                    const char *counted) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    stc_term term = {.name = name, .divisor = divisor, .counted = counted, .is_metric = true};
    if (scope && stc_graph_keep(graph, stc_check_metric_name(name)))
        add_term(scope, term, sum);
}

#include "model/analysis/row_axis.h"

#include <inttypes.h>

// The layer whose tuple is joined along axis 0, or NULL.
static const stc_scope *predicting_layer(const stc_model_compiler *compiler) {
    const stc_model_signature *signature = &compiler->compiled->signature;
    return signature->mode == STC_PREDICT ? &compiler->scopes[signature->layer_count - 1] : NULL;
}

bool stc_row_axis_matters(const stc_model_compiler *compiler) {
    const stc_compiled_model *compiled = compiler->compiled;
    for (int layer = 0; layer < compiled->signature.layer_count; layer++)
        if (compiled->graphs[layer]->dropped.count)
            return true;
    const stc_scope *last = predicting_layer(compiler);
    for (int i = 0; last && compiled->rows > 1 && i < last->tuple.count; i++) {
        stc_type type = stc_value_type(last->graph, last->tuple.values[i]);
        for (int axis = 1; axis < type.axes; axis++)
            if (type.shape[axis] == compiled->rows)
                return true;
    }
    return false;
}

static void compare(stc_graph *graph, stc_type type, int64_t other_rows, stc_type resized,
                    const char *what) {
    int64_t rows = graph->options.rows;
    if (!type.axes || !resized.axes || type.shape[0] * other_rows != resized.shape[0] * rows)
        stc_graph_fail(
            graph,
            "the first axis of %s must run over the batch's rows, but it is %s for "
            "micro-batches of %" PRId64 " and %s for those of %" PRId64 "; put the rows first",
            what, stc_type_describe(type).text, rows, stc_type_describe(resized).text, other_rows);
}

// A layer that takes another path for the other count of rows shows nothing.
static stc_status compare_layer(const stc_scope *own, const stc_scope *other) {
    stc_graph *graph = own->graph;
    int64_t other_rows = other->graph->options.rows;
    for (int i = 0; graph->dropped.count == other->graph->dropped.count && i < graph->dropped.count;
         i++)
        compare(graph, graph->dropped.items[i], other_rows, other->graph->dropped.items[i],
                "dropout's input");
    bool predicts =
        own == predicting_layer(own->compiler) && own->tuple.count == other->tuple.count;
    for (int i = 0; predicts && i < own->tuple.count; i++)
        compare(graph, stc_value_type(graph, own->tuple.values[i]), other_rows,
                stc_value_type(other->graph, other->tuple.values[i]), "a result");
    return stc_graph_status(graph);
}

stc_status stc_check_row_axis(const stc_model_compiler *compiler, const stc_model_compiler *other) {
    for (int layer = 0;
         layer < other->compiled->signature.layer_count && stc_graph_ok(other->scopes[layer].graph);
         layer++)
        STC_TRY(compare_layer(&compiler->scopes[layer], &other->scopes[layer]));
    return STC_OK;
}

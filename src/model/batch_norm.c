#include <stagecoach/model.h>
#include <stagecoach/ops.h>

#include "graph/caller.h"
#include "model/scope.h"

stc_value stc_batch_norm(stc_graph *graph, stc_value x, stc_value gain, stc_value bias,
                         stc_running_moments running, double epsilon) {
    STC_NAME_OP(graph, "batch_norm", x, gain, bias);
    if (!running.mean.id || !running.variance.id)
        return stc_graph_fail(graph, "it needs a running mean and a running variance; "
                                     "stc_channel_norm does without them");
    stc_moments moments = {0};
    if (stc_graph_mode(graph) != STC_TRAIN) {
        moments.mean = stc_use(graph, running.mean);
        moments.variance = stc_use(graph, running.variance);
    } else if (graph->scope) {
        stc_scope *scope = graph->scope;
        scope->compiler->compiled->batch_norm_layer =
            stc_model_layer_name(scope->compiler->options->model, scope->layer);
    }
    stc_value y = stc_channel_norm(graph, x, gain, bias, &moments, epsilon);
    stc_track_moments(graph, running, moments.mean, moments.variance,
                      stc_type_rows(stc_value_type(graph, x)));
    return y;
}

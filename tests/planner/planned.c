#include "planner/planned.h"

#include "base/threads/event_count.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Keeps something reachable, so that it is no leak.
static void *kept(void *object) {
    return *(void **)lasting(sizeof object) = object;
}

static double claim(const stc_call *call) {
    return ((const synthetic_layer *)call->attributes)->claimed_operations;
}

static stc_status sleep_and_copy(const stc_call *call) {
    stc_event_count never = {0};
    double seconds = ((const synthetic_layer *)call->attributes)->real_seconds;
    if (seconds > 0)
        stc_event_count_wait(&never, 0, 0, stc_clock_seconds() + seconds);
    memcpy(call->outputs[0].data, call->inputs[0].data,
           (size_t)stc_type_bytes(call->inputs[0].type));
    return STC_OK;
}

static void synthetic_gradient(stc_graph *graph, stc_backward *backward);

static const stc_op synthetic_op = {.name = "synthetic",
                                    .attributes_size = sizeof(synthetic_layer),
                                    .gradient = synthetic_gradient,
                                    .cost = claim,
                                    .kernel = sleep_and_copy};

static void synthetic_gradient(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] =
        STC_APPLY(graph, &synthetic_op, backward->attributes, backward->output_gradients[0]);
}

typedef struct layer_data {
    synthetic_layer cost;
    stc_parameter bias;
    bool last;
} layer_data;

static void forward(stc_graph *graph, const void *data, stc_tuple *tuple) {
    const layer_data *layer = data;
    stc_value x = tuple->count ? tuple->values[0] : stc_batch_input(graph, "x");
    x = STC_APPLY(graph, &synthetic_op, &layer->cost,
                  stc_add(graph, x, stc_use(graph, layer->bias)));
    *tuple = (stc_tuple){1, {x}};
    if (layer->last)
        stc_add_loss(graph, "fit", stc_squared_error(graph, x, stc_batch_input(graph, "y")),
                     STC_PER_ROW, NULL);
}

stc_model *synthetic_model(const synthetic_layer *layers, int count) {
    stc_model *model = NULL;
    EXPECT_OK(stc_model_create(&model));
    for (int i = 0; i < count; i++) {
        stc_parameter bias = stc_model_add_parameter(model, STC_TYPE(STC_F32, WIDTH),
                                                     (stc_parameter_options){0}, "bias%d", i);
        stc_model_add_layer(model, forward, &(layer_data){layers[i], bias, i + 1 == count},
                            sizeof(layer_data), "layer%d", i);
    }
    return kept(model);
}

stc_model *configured_model(const char *config) {
    return configured_model_with(config, NULL);
}

stc_model *configured_model_with(const char *config, const stc_language_model_options *options) {
    char folder[] = "/tmp/stagecoach-plan-XXXXXX", path[64];
    cr_assert(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/config.json", folder);
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(config, file) >= 0 && fclose(file) == 0);
    stc_language_model *opened = lasting(sizeof *opened);
    stc_status status = stc_language_model_open(path, options, opened);
    cr_assert(unlink(path) == 0 && rmdir(folder) == 0);
    EXPECT_OK(status);
    return opened->model;
}

stc_batch language_batch(int64_t rows, int64_t length) {
    stc_batch_tensor *tensors = lasting(2 * sizeof *tensors);
    tensors[0] = (stc_batch_tensor){STC_INPUT_IDS, STC_TYPE(STC_I32, rows, length), NULL, 0};
    tensors[1] = (stc_batch_tensor){STC_TARGETS, STC_TYPE(STC_I32, rows, length), NULL, 0};
    return (stc_batch){tensors, 2};
}

stc_status try_plan(stc_model *model, stc_batch batch, stc_trainer_options options,
                    const stc_cluster *cluster, stc_trainer **out_trainer) {
    options.optimizer = stc_adamw(0.01);
    STC_TRY(stc_trainer_plan(model, batch, &options, cluster, out_trainer));
    kept(*out_trainer);
    return STC_OK;
}

stc_trainer *planned(stc_model *model, stc_batch batch, stc_trainer_options options,
                     const stc_cluster *cluster) {
    stc_trainer *trainer = NULL;
    EXPECT_OK(try_plan(model, batch, options, cluster, &trainer));
    return trainer;
}

int64_t worst_bytes(const stc_trainer *trainer) {
    stc_layout layout = stc_trainer_layout(trainer);
    int ranks = layout.ranks * layout.replicas * layout.context_parallel * layout.tensor_parallel;
    int64_t worst = 0;
    for (int rank = 0; rank < ranks; rank++) {
        int64_t bytes = stc_trainer_memory(trainer, rank).planned_bytes;
        worst = bytes > worst ? bytes : worst;
    }
    return worst;
}

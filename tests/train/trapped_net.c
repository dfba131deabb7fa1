#include "train/trapped_net.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { PARAMETERS = 3, MICRO_BATCH_ROWS = 2 };

static void add_log(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value y = net_input(c, "y"), zero = stc_scalar_like(g, y, 0);
    stc_value root = stc_sqrt(g, y), mask = stc_log(g, stc_maximum(g, y, zero));
    *tuple =
        (stc_tuple){3, {stc_add(g, tuple->values[0], stc_log(g, net_input(c, "a"))), root, mask}};
}

static void dense_first(net_context *c, stc_tuple *tuple) {
    stc_value product = stc_linear(c->graph, tuple->values[0], net_use(c, c->argument), STC_ABSENT);
    tuple->values[0] = stc_gelu(c->graph, product);
}

static void add_root(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value h = tuple->values[0], y = net_input(c, "y"), zero = stc_scalar_like(g, y, 0);
    stc_value masked = stc_add(g, stc_where(g, stc_greater(g, y, zero), tuple->values[1], zero),
                               stc_exp(g, tuple->values[2]));
    stc_value positive = stc_add(g, stc_multiply(g, h, h), stc_scalar_like(g, h, 1));
    stc_value root = stc_sqrt(g, stc_multiply(g, positive, net_input(c, "b")));
    *tuple = (stc_tuple){1, {stc_add(g, stc_add(g, h, masked), root)}};
}

static void fit(net_context *c, stc_tuple *tuple) {
    if (stc_graph_mode(c->graph) != STC_PREDICT)
        fit_y(c, tuple);
}

net *trapped_net(void) {
    net *n = net_create(STC_F32);
    net_layer *between[PARAMETERS] = {add_log, add_root, fit};
    net_add_layer(n, read_x, 0);
    for (int i = 0; i < PARAMETERS; i++) {
        net_add_layer(n, dense_first, net_add_parameter(n, WIDTH, WIDTH));
        net_add_layer(n, between[i], 0);
    }
    return n;
}

stc_batch trapped_batch(void) {
    stc_batch usual = vector_batch(STC_F32, TRAPPED_ROWS, 1);
    stc_batch_tensor *tensors = lasting(4 * sizeof *tensors);
    memcpy(tensors, usual.tensors, 2 * sizeof *tensors);
    for (int i = 0; i < 2; i++) {
        stc_tensor ones = lasting_tensor(tensors[0].type);
        for (int64_t at = 0; at < stc_type_elements(ones.type); at++)
            stc_tensor_set(&ones, at, 1);
        tensors[2 + i] = (stc_batch_tensor){i ? "b" : "a", ones.type, ones.data, 0};
    }
    return (stc_batch){tensors, 4};
}

stc_batch with_value(stc_batch batch, const char *name, int64_t row, double value) {
    for (const stc_batch_tensor *each = batch.tensors; each < batch.tensors + batch.count; each++)
        if (strcmp(each->name, name) == 0)
            stc_tensor_set(&(stc_tensor){each->type, (void *)each->data}, row * WIDTH + 3, value);
    return batch;
}

stc_trainer *trapped_trainer(stc_trainer_options options) {
    options.micro_batch_rows = MICRO_BATCH_ROWS;
    options.optimizer = stc_adamw(0.01);
    return net_trainer(trapped_net(), trapped_batch(), options);
}

// Where the trainer runs a layer on a row, in the message's words.
static const char *place_of(const stc_trainer *trainer, const char *way, int layer, int row) {
    stc_layout layout = stc_trainer_layout(trainer);
    int stage = 0, micro_batch = row / MICRO_BATCH_ROWS;
    for (int end = layout.layers_per_stage[0]; end <= layer;)
        end += layout.layers_per_stage[++stage];
    char *text = lasting(128);
    snprintf(text, 128,
             "in the %s of layer 'layer%d' (stage %d, rank %d, micro-batch %d from row %d)", way,
             layer, stage,
             layout.rank_of_stage[stage] * layout.replicas + micro_batch % layout.replicas,
             micro_batch, micro_batch * MICRO_BATCH_ROWS);
    return text;
}

static void expect_failure(stc_trainer *trainer, stc_batch batch, const char *format, ...) {
    char words[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    EXPECT_ERROR(stc_trainer_step(trainer, batch, NULL), STC_NOT_FINITE, words);
}

void expect_traps_named(stc_trainer_options options) {
    stc_trainer *plain = trapped_trainer(options);
    options.detect_anomaly = true;
    stc_trainer *trainer = trapped_trainer(options);

    expect_failure(trainer, with_value(trapped_batch(), "b", 2, -1),
                   "step 1: the loss is NaN, so the weights were left as they were; the first NaN "
                   "came from sqrt, %s",
                   place_of(trainer, "forward", 4, 2));
    // The earlier layer is the first, though it has its NaN later in time.
    expect_failure(trainer, with_value(with_value(trapped_batch(), "b", 0, -1), "a", 6, -1),
                   "the first NaN came from log, %s", place_of(trainer, "forward", 2, 6));
    expect_failure(trainer, with_value(with_value(trapped_batch(), "x", 5, NAN), "x", 3, NAN),
                   "the first NaN came from the batch's tensor 'x', %s",
                   place_of(trainer, "forward", 0, 3));
    expect_failure(
        trainer, with_value(trapped_batch(), "b", 4, 0),
        "the gradient norm is NaN, so the weights were left as they were; the first NaN came from "
        "the gradient of multiply, %s, which got an infinity from the gradient of sqrt, %s",
        place_of(trainer, "backward", 4, 4), place_of(trainer, "backward", 4, 4));
    expect_failure(trainer, with_value(trapped_batch(), "a", 1, 0),
                   "which got an infinity from log, %s", place_of(trainer, "forward", 2, 1));

    stc_result results[2];
    EXPECT_OK(stc_trainer_step(plain, trapped_batch(), &results[0]));
    EXPECT_OK(stc_trainer_step(trainer, trapped_batch(), &results[1]));
    cr_expect(results[0].loss == results[1].loss && results[1].step == 1);
    for (int i = 0; i < PARAMETERS; i++) {
        stc_tensor actual = trainer_weights(trainer, i), expected = trainer_weights(plain, i);
        expect_close(&actual, &expected, 0, "a weight");
    }
    stc_trainer_destroy(trainer);
    stc_trainer_destroy(plain);
}

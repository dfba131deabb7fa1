// An op of your own, the snake x + sin²(a x) / a. Its gradient rule is checked against finite
// differences, and then a model learns the frequency a with it.
#include <stagecoach/ext/op.h>
#include <stagecoach/stagecoach.h>

#include <math.h>
#include <stdio.h>

enum { ROWS = 32 };

// ---- The op ----

static double snake(double x, double a) {
    return x + sin(a * x) * sin(a * x) / a;
}

static double slope_in_x(double x, double a) {
    return 1 + sin(2 * a * x);
}

static double slope_in_a(double x, double a) {
    return (x * sin(2 * a * x) - snake(x, a) + x) / a;
}

// Attributes are an application's constants. Here they make one op serve for the slopes too.
typedef struct curve {
    double (*at)(double x, double a);
} curve;

static stc_status check_shapes(stc_call *call) {
    if (call->input_count == 2 && call->inputs[1].type.axes == 0)
        return STC_OK; // the output is like the first input
    return stc_fail(STC_INVALID, "it takes a tensor and a scalar");
}

static stc_status run(const stc_call *call) {
    const curve *f = call->attributes;
    double a = stc_tensor_get(&call->inputs[1], 0);
    for (int64_t i = 0; i < stc_type_elements(call->inputs[0].type); i++)
        stc_tensor_set(&call->outputs[0], i, f->at(stc_tensor_get(&call->inputs[0], i), a));
    return STC_OK;
}

static void differentiate(stc_graph *g, stc_backward *b);

static const stc_op snake_op = {
    .name = "snake",
    .attributes_size = sizeof(curve),
    .infer = check_shapes,
    .gradient = differentiate,
    .kernel = run,
};

// Each gradient has ops of its own, so a schedule can put the parameter's off.
static void differentiate(stc_graph *g, stc_backward *b) {
    stc_value x = b->inputs[0], a = b->inputs[1], dy = b->output_gradients[0];
    b->input_gradients[0] =
        stc_multiply(g, dy, STC_APPLY(g, &snake_op, &(curve){slope_in_x}, x, a));
    b->input_gradients[1] =
        stc_sum(g, stc_multiply(g, dy, STC_APPLY(g, &snake_op, &(curve){slope_in_a}, x, a)));
}

static stc_value apply_snake(stc_graph *g, const stc_value *inputs, void *context) {
    (void)context;
    return STC_APPLY(g, &snake_op, &(curve){snake}, inputs[0], inputs[1]);
}

// ---- Its use ----

static void fit(stc_graph *g, const void *data, stc_tuple *tuple) {
    (void)tuple;
    stc_value inputs[] = {stc_batch_input(g, "x"), stc_use(g, *(const stc_parameter *)data)};
    stc_value error = stc_squared_error(g, apply_snake(g, inputs, NULL), stc_batch_input(g, "y"));
    stc_add_loss(g, "fit", error, STC_PER_ROW, NULL);
}

static stc_status check_and_train(stc_model *model, stc_trainer **out_trainer) {
    double x[ROWS], y[ROWS], a = 1.5;
    for (int i = 0; i < ROWS; i++)
        y[i] = snake(x[i] = 2.0 * i / ROWS - 1, a);
    stc_type column = STC_TYPE(STC_F64, ROWS), scalar = STC_SCALAR(STC_F64);
    STC_TRY(stc_check_gradient(apply_snake, NULL, (stc_tensor[]){{column, x}, {scalar, &a}}, 2));

    stc_parameter frequency =
        stc_model_add_parameter(model, scalar, (stc_parameter_options){.mean = 1}, "frequency");
    stc_model_add_layer(model, fit, &frequency, sizeof frequency, "snake");
    stc_batch batch = {(stc_batch_tensor[]){{"x", column, x, 0}, {"y", column, y, 0}}, 2};
    stc_trainer_options options = {.micro_batch_rows = ROWS, .optimizer = stc_sgd(10)};
    STC_TRY(stc_trainer_create(model, batch, &options, out_trainer));
    for (int step = 0; step < 100; step++)
        STC_TRY(stc_trainer_step(*out_trainer, batch, NULL));
    STC_TRY(stc_trainer_read_weights(*out_trainer, frequency, 0, 1, &a));
    printf("frequency %.4f\n", a);
    return STC_OK;
}

int main(void) {
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    stc_status status = stc_model_create(&model);
    if (!status)
        status = check_and_train(model, &trainer);
    if (status)
        fprintf(stderr, "%s\n", stc_status_message(status));
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    stc_status_free(status);
    return status != STC_OK;
}

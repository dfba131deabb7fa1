// Running moments, against the same sums made directly from the batch.
#include "support/world.h"

enum { ROWS = 8, SIZE = 3, STEPS = 2, MEAN = 2, VARIANCE = 3 }; // rows come as 3 + 3 + 2

static bool deferred;

static stc_value column_means(stc_graph *graph, stc_value x) {
    int64_t rows = stc_value_type(graph, x).shape[0];
    stc_value shares = stc_fill(graph, STC_TYPE(STC_F32, 1, rows), 1.0 / (double)rows);
    return stc_reshape(graph, stc_matmul(graph, shares, x, STC_ABSENT), STC_TYPE(STC_F32, WIDTH));
}

// The second dense layer has the first pair of buffers, for "x". The first may have another.
static void dense_and_track(net_context *c, stc_tuple *tuple) {
    int later = c->argument ? 0 : 2;
    stc_value x = net_input(c, later ? "y" : "x"), mean = column_means(c->graph, x);
    stc_value centred = stc_subtract(c->graph, x, mean);
    stc_track_moments(c->graph,
                      (stc_running_moments){.mean = net_parameter(c, MEAN + later),
                                            .variance = net_parameter(c, VARIANCE + later),
                                            .momentum = 0.25,
                                            .deferred = deferred},
                      mean, column_means(c->graph, stc_multiply(c->graph, centred, centred)),
                      stc_value_type(c->graph, x).shape[0]);
    dense(c, tuple);
}

static net *tracking_net(void) {
    net *n = dense_net(STC_F32, 2);
    n->layers[2].forward = dense_and_track;
    n->options[net_add_parameter(n, 0, WIDTH)].buffer = true;
    n->options[net_add_parameter(n, 0, WIDTH)].buffer = true;
    return n;
}

static void follow_rows(const float *x, int first, int end, stc_tensor *running) {
    for (int c = 0; c < WIDTH; c++) {
        double mean = 0, squares = 0;
        for (int row = first; row < end; row++)
            mean += x[row * WIDTH + c] / (double)(end - first);
        for (int row = first; row < end; row++)
            squares += (x[row * WIDTH + c] - mean) * (x[row * WIDTH + c] - mean);
        stc_tensor_set(&running[0], c, 0.75 * stc_tensor_get(&running[0], c) + 0.25 * mean);
        stc_tensor_set(&running[1], c,
                       0.75 * stc_tensor_get(&running[1], c) + 0.25 * squares / (end - first - 1));
    }
}

static void train(const net *n, int variant, stc_tensor *out_running) {
    stc_trainer *trainer =
        net_trainer(n, vector_batch(STC_F32, ROWS, 1),
                    (stc_trainer_options){.ranks = 1 + variant % 2,
                                          .layers_per_stage = variant % 2 ? (int[]){2, 2} : NULL,
                                          .stage_count = 2,
                                          .replicas = 1 + variant / 2,
                                          .micro_batch_rows = SIZE,
                                          .scheduler = scheduler_number(variant % 3),
                                          .recompute = STC_RECOMPUTE_NEVER + variant % 3});
    for (uint64_t step = 1; step <= STEPS; step++) {
        EXPECT_OK(stc_trainer_evaluate(trainer, vector_batch(STC_F32, ROWS, 9), NULL));
        EXPECT_OK(stc_trainer_step(trainer, vector_batch(STC_F32, ROWS, step), NULL));
    }
    for (int i = 0; i < 2; i++) {
        out_running[i] = lasting_tensor(n->weights[MEAN].type);
        int last = stc_trainer_layout(trainer).ranks * stc_trainer_layout(trainer).replicas - 1;
        EXPECT_OK(stc_trainer_read_shard(trainer, STC_WEIGHTS, (stc_parameter){MEAN + 1 + i}, last,
                                         out_running[i].data));
    }
    stc_trainer_destroy(trainer);
}

Test(moments, they_are_the_whole_batchs_if_deferred_and_no_layout_or_recomputation_shows_in_them) {
    for (int mode = 0; mode < 2; mode++) {
        deferred = mode;
        const net *n = tracking_net();
        stc_tensor expected[] = {lasting_copy(&n->weights[MEAN]),
                                 lasting_copy(&n->weights[VARIANCE])};
        for (uint64_t step = 1; step <= STEPS; step++)
            for (int first = 0, size = deferred ? ROWS : SIZE; first < ROWS; first += size)
                follow_rows(vector_batch(STC_F32, ROWS, step).tensors[0].data, first,
                            first + size < ROWS ? first + size : ROWS, expected);
        stc_tensor plain[2], other[2];
        train(n, 0, plain);
        for (int variant = 1; variant < 8; variant++) {
            train(n, variant, other);
            for (int i = 0; i < 2; i++) {
                expect_close(&plain[i], &expected[i], rounding_of(STC_F32), "a running moment");
                expect_close(&other[i], &plain[i], 0, "the same under another layout");
            }
        }
    }
}

static void track_only_three_rows(net_context *c, stc_tuple *tuple) {
    net_use(c, MEAN);
    net_use(c, VARIANCE);
    bool three = stc_value_type(c->graph, tuple->values[0]).shape[0] == 3;
    (three ? dense_and_track : dense)(c, tuple);
}

Test(moments, those_that_the_example_did_not_track_are_refused) {
    net *n = tracking_net();
    n->layers[2].forward = track_only_three_rows;
    stc_trainer *trainer =
        net_trainer(n, vector_batch(STC_F32, 4, 1), (stc_trainer_options){.micro_batch_rows = 4});
    EXPECT_ERROR(stc_trainer_step(trainer, vector_batch(STC_F32, 3, 1), NULL), STC_INVALID,
                 "tracks moments in buffer 'p2' for this batch, but not for the trainer's example");
    stc_trainer_destroy(trainer);
}

Test(moments, a_single_sample_or_a_parameter_that_is_no_buffer_is_refused) {
    net *n = tracking_net();
    stc_trainer *trainer = NULL;
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    EXPECT_ERROR(net_try_trainer(n, batch, (stc_trainer_options){0}, &trainer), STC_INVALID,
                 "at least 2 samples in each micro-batch");
    n->options[VARIANCE].buffer = false;
    EXPECT_ERROR(net_try_trainer(n, batch, (stc_trainer_options){.micro_batch_rows = 2}, &trainer),
                 STC_INVALID, "declared as buffers");
}

enum { BUFFERS = 4, WORLD = 4 };

static stc_status step_and_read(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)s;
    float(*buffers)[BUFFERS][WIDTH] = run->context;
    STC_TRY(stc_trainer_step(trainer, run->batch, NULL));
    for (int i = 0; i < BUFFERS; i++)
        STC_TRY(stc_trainer_read_weights(trainer, (stc_parameter){MEAN + 1 + i}, 0, WIDTH,
                                         buffers[rank][i]));
    return STC_OK;
}

Test(moments, each_stage_of_a_world_gets_those_that_threads_get) {
    net *n = tracking_net();
    n->layers[1].forward = dense_and_track;
    n->options[net_add_parameter(n, 0, WIDTH)].buffer = true;
    n->options[net_add_parameter(n, 0, WIDTH)].buffer = true;
    float buffers[WORLD + 1][BUFFERS][WIDTH];
    world_run run = {.net = n,
                     .batch = vector_batch(STC_F32, ROWS, 1),
                     .options = {.ranks = 2,
                                 .replicas = 2,
                                 .layers_per_stage = (int[]){2, 2},
                                 .stage_count = 2,
                                 .micro_batch_rows = SIZE},
                     .drive = step_and_read,
                     .context = buffers};
    stc_trainer *threads = net_trainer(n, run.batch, run.options);
    EXPECT_OK(step_and_read(&run, threads, WORLD, NULL));
    stc_trainer_destroy(threads);
    EXPECT_OK(run_world(&run, WORLD));
    for (int rank = 0; rank < WORLD; rank++)
        cr_expect_arr_eq(buffers[rank], buffers[WORLD], sizeof buffers[0]);
}

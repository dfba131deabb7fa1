// Buffers that layers update, and what frozen layers leave out.
#include "support/lowered.h"
#include "support/probe.h"

#include <stdatomic.h>

enum { BUFFER = 2, ROWS = 12 };

static stc_status add_one(const stc_call *call) {
    const stc_tensor *buffer = &call->inputs[0];
    for (int64_t i = 0; i < stc_type_elements(buffer->type); i++)
        stc_tensor_set(buffer, i, stc_tensor_get(buffer, i) + 1);
    return STC_OK;
}

static const stc_op count_op = {.name = "count", .kernel = add_one, .updates = 1};

// It counts its forwards in the buffer, from within a checkpoint. Prediction gives the count.
static void counting(net_context *c, stc_tuple *tuple) {
    stc_value buffer = net_use(c, BUFFER);
    stc_checkpoint_begin(c->graph);
    dense(c, tuple);
    STC_APPLY(c->graph, &count_op, NULL, buffer);
    stc_checkpoint_end(c->graph);
    if (stc_graph_mode(c->graph) == STC_PREDICT) {
        stc_value zeros = stc_cast(c->graph, stc_scale(c->graph, tuple->values[0], 0), STC_F32);
        tuple->values[0] = stc_add(c->graph, zeros, stc_cast(c->graph, buffer, STC_F32));
    }
}

static void fit_or_predict(net_context *c, stc_tuple *tuple) {
    if (stc_graph_mode(c->graph) != STC_PREDICT)
        fit_y(c, tuple);
}

static net *net_with_buffer(net_layer *first, net_layer *second, double start) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    net_add_layer(n, first, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, second, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, fit_or_predict, 0);
    n->options[net_add_parameter(n, 0, WIDTH)].buffer = true;
    for (int i = 0; i < WIDTH; i++)
        stc_tensor_set(&n->weights[BUFFER], i, start);
    return n;
}

static double predicted_count(stc_trainer *trainer) {
    stc_tensor counts = lasting_tensor(STC_TYPE(STC_F32, 1, WIDTH));
    EXPECT_OK(stc_trainer_predict(trainer, vector_batch(STC_F32, 1, 1), &counts, 1));
    return stc_tensor_get(&counts, WIDTH - 1);
}

// Past 256, bf16 has only even numbers. So a count that was kept in it would stay there.
Test(buffers, each_forward_updates_them_once_under_any_recomputation_precision_and_sharding) {
    const net *n = net_with_buffer(dense, counting, 257);
    stc_batch batch = vector_batch(STC_F32, ROWS, 1);
    for (int variant = 0; variant < 16; variant++) {
        stc_trainer_options options = {
            .ranks = 2,
            .replicas = 2,
            .optimizer = stc_sgd(0.1),
            .scheduler = scheduler_number(variant % SCHEDULERS),
            .recompute = variant % 3 ? STC_RECOMPUTE_ALWAYS : STC_RECOMPUTE_NEVER,
            .sharding.strategy = variant % 5 ? STC_SHARD_FULL : STC_SHARD_NONE,
            .offload = variant & 4 ? STC_OFFLOAD_PARAMETERS | STC_OFFLOAD_ACTIVATIONS : 0,
        };
        options.precision.parameters = options.precision.buffers = variant & 8 ? STC_BF16 : STC_F32;
        stc_trainer *trainer = net_trainer(n, batch, options);
        for (int step = 0; step < 3; step++)
            EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
        stc_tensor counts = trainer_weights(trainer, BUFFER);
        cr_assert_eq(stc_tensor_get(&counts, 0), 257 + 3 * ROWS / 2.0, "variant %d", variant);
        cr_assert_eq(predicted_count(trainer), 276, "variant %d", variant);
        stc_trainer_destroy(trainer);
    }
}

// 258 is a bf16, and so is the 256 that 257 rounds to.
Test(buffers, a_narrow_reading_that_follows_an_update_sees_it) {
    stc_trainer *trainer =
        net_trainer(net_with_buffer(dense, counting, 257), vector_batch(STC_F32, 1, 1),
                    (stc_trainer_options){.precision.buffers = STC_BF16});
    cr_assert_eq(predicted_count(trainer), 258);
    stc_trainer_destroy(trainer);
}

Test(buffers, a_transient_one_starts_as_zeros_and_is_stored_as_it_is_used) {
    int64_t bytes[2];
    for (int narrow = 0; narrow < 2; narrow++) {
        net *n = net_with_buffer(dense, counting, 257);
        n->options[BUFFER] = (stc_parameter_options){.mean = 5, .transient = true};
        stc_trainer_options options = {.ranks = 1, .offload = STC_OFFLOAD_PARAMETERS};
        options.sharding.strategy = STC_SHARD_NONE;
        options.precision.parameters = narrow ? STC_BF16 : STC_F32;
        stc_trainer *trainer = net_trainer(n, vector_batch(STC_F32, 1, 1), options);
        cr_assert_eq(predicted_count(trainer), 1);
        cr_assert_eq(predicted_count(trainer), 2);
        EXPECT_ERROR(
            stc_trainer_read(trainer, STC_WEIGHTS, (stc_parameter){BUFFER + 1}, 0, 0, NULL),
            STC_INVALID, "is transient");
        bytes[narrow] =
            stc_trainer_local_bytes(trainer, STC_WEIGHTS, stc_trainer_unit_count(trainer) - 1, 0);
        stc_trainer_destroy(trainer);
    }
    cr_assert(bytes[1] > 0 && bytes[0] == 2 * bytes[1]);
}

static void shifting(net_context *c, stc_tuple *tuple) {
    tuple->values[0] = stc_add(c->graph, tuple->values[0], net_use(c, BUFFER));
    dense(c, tuple);
}

static void shifting_and_counting(net_context *c, stc_tuple *tuple) {
    shifting(c, tuple);
    counting(c, tuple);
}

Test(buffers, a_use_that_would_depend_on_the_schedule_is_refused) {
    stc_batch batch = vector_batch(STC_F32, 2, 1);
    stc_trainer_options options = {.ranks = 1};
    stc_trainer *trainer = NULL;
    EXPECT_ERROR(net_try_trainer(net_with_buffer(shifting, counting, 0), batch, options, &trainer),
                 STC_INVALID, "layer 'layer2': it updates buffer 'p2', so layer 'layer1' may not");
    EXPECT_ERROR(
        net_try_trainer(net_with_buffer(dense, shifting_and_counting, 0), batch, options, &trainer),
        STC_INVALID, "in training its results may not depend on that");
}

// ---- Frozen layers ----

static atomic_int forwards[4], backwards[4];

static stc_status count_pass(const probe *self, const stc_call *call) {
    (void)call;
    atomic_fetch_add(&(self->backward ? backwards : forwards)[*self->name - '0'], 1);
    return STC_OK;
}

static void probed_dense(net_context *c, stc_tuple *tuple) {
    static const char *const names[] = {"0", "1", "2", "3"};
    dense(c, tuple);
    probe p = {.notify = count_pass, .name = names[c->argument]};
    // Its result is saved, so that a recomputation cannot leave it out.
    tuple->values[0] = stc_gelu(c->graph, apply_probe(c->graph, p, tuple->values[0]));
}

// Of four dense layers, only the third trains. One stage is the frozen prefix, and the next has
// both.
static net *mostly_frozen_net(void) {
    net *n = dense_net(STC_F32, 4);
    for (int i = 0; i < 4; i++) {
        n->layers[1 + i].forward = probed_dense;
        n->options[i].frozen = i != 2;
    }
    return n;
}

Test(frozen, a_prefix_has_no_backward_and_saves_nothing_and_a_suffix_has_no_weight_gradient) {
    lowered *p = lower_net(mostly_frozen_net(), vector_batch(STC_F32, 4, 1),
                           (stc_placement_options){.ranks = 1, .scheduler = scheduler_number(0)});
    const stc_model_signature *signature = &p->compiled->signature;
    for (int layer = 0; layer < signature->layer_count; layer++) {
        const bool *works = signature->layers[layer].works;
        cr_assert_eq(works[STC_PHASE_INPUT], layer > 3, "layer %d", layer);
        cr_assert_eq(works[STC_PHASE_WEIGHT], layer == 3, "layer %d", layer);
    }
    for (int i = 0; i < signature->buffers.count; i++) {
        const stc_logical_buffer *buffer = &signature->buffers.items[i];
        if (buffer->to < 3 && buffer->kind != STC_BUFFER_ACTIVATION &&
            buffer->kind != STC_BUFFER_BATCH)
            cr_assert(buffer->kind == STC_BUFFER_SAVED && buffer->bytes == 0);
    }
    lowered_clear(p);
}

static int count_spans(const stc_trainer *trainer, int stage, stc_span_kind kind) {
    stc_timeline timeline = stc_trainer_timeline(trainer);
    int count = 0;
    for (int64_t i = 0; i < timeline.count; i++)
        count += timeline.spans[i].stage == stage && timeline.spans[i].kind == kind;
    return count;
}

Test(frozen, a_stage_of_them_holds_no_gradient_or_state_and_is_neither_recomputed_nor_sent_to) {
    stc_batch batch = vector_batch(STC_F32, ROWS, 1);
    for (int schedule = 0; schedule < 3; schedule++) {
        stc_trainer_options options = {.ranks = 2,
                                       .replicas = 2,
                                       .layers_per_stage = (int[]){2, 4},
                                       .stage_count = 2,
                                       .optimizer = stc_adamw(0.01),
                                       .scheduler = scheduler_number(schedule),
                                       .recompute = STC_RECOMPUTE_ALWAYS,
                                       .sharding.strategy = STC_SHARD_NONE + schedule};
        stc_trainer *trainer = net_trainer(mostly_frozen_net(), batch, options);
        stc_trainer_record(trainer, true);
        EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
        for (int i = 0; i < 4; i++)
            cr_assert_eq(atomic_exchange(&backwards[i], 0), i >= 2 ? ROWS : 0, "layer %d", i);
        cr_assert_eq(atomic_exchange(&forwards[0], 0), ROWS);
        stc_stage_recomputation second = stc_trainer_layout(trainer).recomputation[1];
        int again = second.in_backward > 1 ? ROWS : count_spans(trainer, 1, STC_SPAN_RECOMPUTE);
        cr_assert(second.in_backward + second.before_backward == 4);
        cr_assert_eq(atomic_exchange(&forwards[2], 0), ROWS + again);
        cr_assert_eq(count_spans(trainer, 1, STC_SPAN_RECEIVE_FORWARD), ROWS);
        cr_assert_eq(count_spans(trainer, 1, STC_SPAN_SEND_BACKWARD), 0);

        // The one weight that trains is a unit of 1,024 floats for each replica, with two moments.
        stc_rank_memory prefix = stc_trainer_memory(trainer, 0),
                        rest = stc_trainer_memory(trainer, 2);
        cr_assert(prefix.gradient_bytes == 0 && prefix.optimizer_bytes == 0);
        cr_assert_eq(rest.optimizer_bytes, (schedule ? 1 : 2) * 2L * 4096);
        stc_trainer_destroy(trainer);
    }
}

// What the transport really sees.
#include "support/world.h"

#include <stdio.h>
#include <string.h>

// A root that holds the first and last layers' weights, and a unit for each layer between them.
static net *units_in_a_root(int units) {
    net *n = dense_net(STC_F32, units + 2);
    for (int i = 1; i <= units; i++)
        n->units_begun[i] = n->units_ended[i] = 1;
    return n;
}

static world_run by_hand(const net *n, stc_strategy strategy) {
    return (world_run){
        .net = n,
        .batch = vector_batch(STC_F32, 2, 1),
        .options = {.replicas = 2, .sharding = {.strategy = strategy, .wrap = STC_WRAP_HAND}}};
}

static void expect_collectives(const spy *s, const char *unit, int gathers, int reductions) {
    cr_assert_eq(spy_count(s, STC_ALL_GATHER, unit), gathers, "gathers of %s", unit);
    cr_assert_eq(spy_count(s, STC_REDUCE_SCATTER, unit), reductions, "reductions of %s", unit);
}

Test(collectives, full_gathers_a_unit_twice_and_the_root_once_and_grad_op_gathers_once) {
    for (stc_strategy strategy = STC_SHARD_GRAD_OP; strategy <= STC_SHARD_FULL; strategy++) {
        world_run run = by_hand(units_in_a_root(2), strategy);
        EXPECT_OK(run_world(&run, 2));
        expect_collectives(run.seen, "'root'", 1, 1);
        expect_collectives(run.seen, "'u1.0'", strategy == STC_SHARD_FULL ? 2 : 1, 1);
        expect_collectives(run.seen, "'u2.0'", strategy == STC_SHARD_FULL ? 2 : 1, 1);
    }
}

static int64_t bytes_sent(const spy *s, stc_collective collective, const char *words) {
    int64_t bytes = 0;
    for (const spy_event *event = s->events; event < s->events + s->count; event++)
        if (!event->waiting && event->label.collective == collective &&
            strstr(event->label.text, words))
            bytes += event->sent_bytes;
    return bytes;
}

Test(collectives, hybrid_talks_within_its_group_at_each_use_and_across_the_groups_once) {
    enum { PIECE = 1024 * sizeof(float) }; // of the unit's four
    world_run run = by_hand(units_in_a_root(1), STC_SHARD_HYBRID);
    run.options.replicas = 4;
    run.options.sharding.shard_size = 2;
    run.batch = vector_batch(STC_F32, 12, 1); // three rounds
    EXPECT_OK(run_world(&run, 4));
    expect_collectives(run.seen, "weights of unit 'u1.0'", 2 * 3, 0);
    expect_collectives(run.seen, "gradients of unit 'u1.0'", 1, 3 + 1);
    cr_assert_eq(bytes_sent(run.seen, STC_ALL_GATHER, "'u1.0'"), (2L * 3 * 2 + 1) * PIECE);
    cr_assert_eq(bytes_sent(run.seen, STC_REDUCE_SCATTER, "'u1.0'"), (3L * 2 + 1) * PIECE);

    run.options.replicas = 0;
    run.batch = vector_batch(STC_F32, 1, 1); // too few rows for two replicas, yet hybrid needs them
    EXPECT_OK(run_world(&run, 4));
}

// Of three passes, only the last is synchronized. It stops watching before the one in the context.
static stc_status three_passes(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)rank;
    int watched = *(const int *)run->context;
    for (int pass = 0; pass < 3; pass++)
        STC_TRY(stc_trainer_announce(trainer, run->batch));
    for (int pass = 0; pass <= watched; pass++) {
        s->count = 0;
        stc_trainer_synchronize(trainer, pass == 2);
        STC_TRY(stc_trainer_backward(trainer, run->batch, NULL));
    }
    return STC_OK;
}

Test(collectives, without_synchronization_nothing_is_reduced_and_what_can_stays_gathered) {
    for (stc_strategy strategy = STC_SHARD_GRAD_OP; strategy <= STC_SHARD_FULL; strategy++) {
        for (int pass = 0; pass < 3; pass++) {
            world_run run = by_hand(units_in_a_root(2), strategy);
            run.drive = three_passes;
            run.context = &pass;
            EXPECT_OK(run_world(&run, 2));
            expect_collectives(run.seen, "'root'", pass == 0, pass == 2);
            expect_collectives(run.seen, "'u1.0'", strategy == STC_SHARD_FULL ? 2 : pass == 0,
                               pass == 2);
        }
    }
}

// It watches the second step alone. Before that it sets the second parameter, if the context says.
static stc_status second_step(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)rank;
    const stc_tensor *weights = &run->net->weights[1];
    STC_TRY(stc_trainer_step(trainer, run->batch, NULL));
    if (*(const bool *)run->context)
        STC_TRY(stc_trainer_write(trainer, STC_WEIGHTS, (stc_parameter){2}, 0,
                                  stc_type_elements(weights->type), weights->data));
    s->count = 0;
    return stc_trainer_step(trainer, run->batch, NULL);
}

Test(collectives, a_frozen_unit_stays_gathered_over_an_update_until_weights_are_written) {
    for (int written = 0; written < 2; written++) {
        net *n = units_in_a_root(2);
        n->options[1].frozen = true;
        world_run run = by_hand(n, STC_SHARD_GRAD_OP);
        run.drive = second_step;
        run.context = &(bool){written};
        EXPECT_OK(run_world(&run, 2));
        expect_collectives(run.seen, "'u1.0'", written, 0);
        expect_collectives(run.seen, "'u2.0'", 1, 1);
    }
}

// ---- Prefetch ----

enum { DEPTH = 6 };

static stc_value as_sequence(net_context *c, stc_value x) {
    return stc_reshape(c->graph, x,
                       STC_TYPE(STC_F32, stc_value_type(c->graph, x).shape[0], 2, WIDTH / 2));
}

static void last_encoder(net_context *c, stc_tuple *tuple) {
    dense(c, tuple);
    net_stash(c, 0, as_sequence(c, tuple->values[0]));
}

static void decoder(net_context *c, stc_tuple *tuple) {
    dense(c, tuple);
    stc_value memory = net_fetch(c, 0);
    stc_value x = stc_attention(c->graph, as_sequence(c, tuple->values[0]), memory, memory,
                                (stc_attention_options){.heads = 2});
    tuple->values[0] = stc_reshape(c->graph, x, stc_value_type(c->graph, tuple->values[0]));
}

// Encoder i is unit 1 + i and layer 2 + i, and decoder i follows them.
static const spy *watch_transformer(stc_sharding sharding) {
    net *n = units_in_a_root(2 * DEPTH);
    n->layers[1 + DEPTH].forward = last_encoder;
    for (int i = 0; i < DEPTH; i++)
        n->layers[2 + DEPTH + i].forward = decoder;
    world_run run = by_hand(n, STC_SHARD_FULL);
    sharding.strategy = STC_SHARD_FULL;
    sharding.wrap = STC_WRAP_HAND;
    run.options.sharding = sharding;
    run.options.hook.fire = tell_spy;
    EXPECT_OK(run_world(&run, 2));
    return run.seen;
}

// The position of the `skipped`-th later start of a collective on a unit, or of a hook's event.
static int position_of(const spy *s, stc_collective collective, const char *format, int number,
                       int skipped) {
    char words[32];
    snprintf(words, sizeof words, format, number);
    for (int at = 0; at < s->count; at++) {
        const stc_label *label = &s->events[at].label;
        bool found = collective == STC_POINT_TO_POINT ? !strcmp(label->text, words)
                                                      : strstr(label->text, words) != NULL;
        if (found && label->collective == collective && !s->events[at].waiting && skipped-- == 0)
            return at;
    }
    cr_assert_fail("the transport never saw %s", words);
    return -1;
}

// A gather in backward is a prefetch if it starts before the layer above has handed its gradient to
// a reduction. It is early if that layer has not even computed it. The root's own reduction comes
// last.
static void expect_prefetches(stc_prefetch mode, const char *expected) {
    const spy *s = watch_transformer((stc_sharding){.backward_prefetch = mode});
    char text[256] = "";
    for (int unit = 2 * DEPTH, last = 0; unit >= 1; unit--) {
        int gather = position_of(s, STC_ALL_GATHER, "'u%d.0'", unit, 1);
        int computed = position_of(s, STC_POINT_TO_POINT, "B%d", unit + 2, 0);
        int reduced = unit == 2 * DEPTH
                          ? computed
                          : position_of(s, STC_REDUCE_SCATTER, "'u%d.0'", unit + 1, 0);
        cr_assert_gt(gather, last, "the gathers are out of order");
        last = gather;
        if (gather >= reduced)
            continue;
        cr_assert_eq(gather < computed, mode == STC_PREFETCH_BEFORE);
        snprintf(text + strlen(text), 8, "%c%d ", unit > DEPTH ? 'd' : 'e', (unit - 1) % DEPTH);
    }
    cr_assert_str_eq(text, expected);
}

Test(prefetch, backward_issues_none_or_twelve_before_the_gradient_or_eleven_after_it) {
    expect_prefetches(STC_PREFETCH_OFF, "");
    expect_prefetches(STC_PREFETCH_BEFORE, "d5 d4 d3 d2 d1 d0 e5 e4 e3 e2 e1 e0 ");
    expect_prefetches(STC_PREFETCH_AFTER, "d4 d3 d2 d1 d0 e5 e4 e3 e2 e1 e0 ");
}

// The most gathers that are in flight while a layer runs forward.
static int gathers_ahead(stc_sharding sharding) {
    const spy *s = watch_transformer(sharding);
    int most = 0;
    for (int at = 0, in_flight = 0; at < s->count; at++) {
        const spy_event *event = &s->events[at];
        if (event->label.collective == STC_ALL_GATHER)
            in_flight += event->waiting ? -1 : 1;
        if (event->label.text[0] == 'F' && in_flight > most)
            most = in_flight;
    }
    return most;
}

Test(prefetch, forward_keeps_as_many_gathers_in_flight_as_its_limit) {
    cr_assert_eq(gathers_ahead((stc_sharding){.no_forward_prefetch = true}), 0);
    cr_assert_eq(gathers_ahead((stc_sharding){0}), 1);
    cr_assert_eq(gathers_ahead((stc_sharding){.prefetch_limit = 3}), 3);
}

Test(hooks, they_fire_once_for_each_use_and_not_for_recomputation) {
    world_run run = by_hand(dense_net(STC_F32, 1), STC_SHARD_FULL);
    run.batch = vector_batch(STC_F32, 4, 1);
    run.options.recompute = STC_RECOMPUTE_ALWAYS;
    run.options.hook.fire = tell_spy;
    EXPECT_OK(run_world(&run, 2));
    char text[256] = "";
    for (const spy_event *event = run.seen->events; event < run.seen->events + run.seen->count;
         event++)
        if (event->label.collective == STC_POINT_TO_POINT)
            snprintf(text + strlen(text), 8, "%.4s ", event->label.text);
    cr_assert_str_eq(text, "F0 F1 F2 B2 B1 F0 F1 F2 B2 B1 ");
}

// ---- Buckets ----

static void linear(net_context *c, stc_tuple *tuple) {
    if (!tuple->count)
        read_x(c, tuple);
    bool has_bias = c->net->weights[c->argument + 1].type.axes == 1;
    stc_value weight = net_use(c, c->argument);
    tuple->values[0] = stc_linear(c->graph, tuple->values[0], weight,
                                  has_bias ? net_use(c, c->argument + 1) : STC_ABSENT);
}

static void sum_up(net_context *c, stc_tuple *tuple) {
    net_loss(c, "sum", stc_sum(c->graph, tuple->values[0]), STC_PER_ROW, NULL);
}

// The weights are zeros, which cost nothing to make.
static net *linear_net(const int64_t *widths, int layers, int without_bias) {
    net *n = net_create(STC_F32);
    for (int i = 0; i < layers; i++) {
        net_add_layer(n, linear, n->parameter_count);
        n->weights[n->parameter_count++] =
            lasting_tensor(STC_TYPE(STC_F32, widths[i + 1], widths[i]));
        if (i != without_bias)
            net_add_parameter(n, 0, widths[i + 1]);
    }
    net_add_layer(n, sum_up, 0);
    return n;
}

static stc_status backward_only(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)rank, (void)s;
    return stc_trainer_backward(trainer, run->batch, NULL);
}

static const spy *expect_buckets(const net *n, int64_t cap_in_mebibytes, int buckets) {
    stc_tensor x = lasting_tensor(STC_TYPE(STC_F32, 2, n->weights[0].type.shape[1]));
    world_run run = {.net = n,
                     .batch = {&(stc_batch_tensor){"x", x.type, x.data, 0}, 1},
                     .drive = backward_only};
    run.options.sharding =
        (stc_sharding){.strategy = STC_SHARD_NONE, .bucket_bytes = cap_in_mebibytes << 20};
    run.options.replicas = 2;
    run.options.hook.fire = tell_spy;
    EXPECT_OK(run_world(&run, 2));
    cr_assert_eq(spy_count(run.seen, STC_REDUCE_SCATTER, "gradients"), buckets);
    return run.seen;
}

Test(buckets, the_first_closes_at_a_mebibyte_and_the_others_at_the_cap) {
#ifndef __SANITIZE_THREAD__ // its shadow of these weights would take many gigabytes
    expect_buckets(linear_net((int64_t[]){10, 5000, 5000, 5000, 5}, 4, -1), 25, 3);
#endif
    expect_buckets(linear_net((int64_t[]){10, 5, 5, 5, 5}, 4, -1), 250, 1);
    net *n = linear_net((int64_t[]){512, 512, 512, 512}, 3, 1);
    const spy *s = expect_buckets(n, 1, 3);

    // They go in reverse order of use, each before the backward of the layer below.
    for (int layer = 2; layer >= 1; layer--)
        cr_assert_lt(position_of(s, STC_REDUCE_SCATTER, "'layer%d'", layer, 0),
                     position_of(s, STC_POINT_TO_POINT, "B%d", layer - 1, 0));

    // A rank sends half of a bucket. A bias takes a block, and an odd count of blocks one more.
    const int64_t half_weight = 512L * 512 * 2, half_bias = 2L * 1024 * 2;
    for (int layer = 0; layer < 3; layer++) {
        char name[32];
        snprintf(name, sizeof name, "'layer%d'", layer);
        cr_assert_eq(bytes_sent(s, STC_REDUCE_SCATTER, name),
                     half_weight + (layer != 1) * half_bias);
    }
    n->options[2].ignored = n->options[4].ignored = true;
    s = expect_buckets(n, 25, 2);
    cr_assert_eq(bytes_sent(s, STC_REDUCE_SCATTER, "gradients"), 2 * half_weight + half_bias);
}

// ---- Types ----

Test(collectives, the_transport_sees_the_parameter_and_reduction_types) {
    const stc_precision precisions[] = {
        {.parameters = STC_BF16},
        {.reduction = STC_BF16},
        {.parameters = STC_F16, .reduction = STC_BF16, .loss_scale = 8}};
    for (int i = 0; i < STC_COUNT(precisions); i++) {
        world_run run = by_hand(units_in_a_root(1), STC_SHARD_FULL);
        run.options.precision = precisions[i];
        EXPECT_OK(run_world(&run, 2));
        int checked = 0;
        for (const spy_event *event = run.seen->events; event < run.seen->events + run.seen->count;
             event++) {
            if (!strstr(event->label.text, "'u1.0'"))
                continue;
            stc_dtype dtype = event->label.collective == STC_ALL_GATHER ? precisions[i].parameters
                                                                        : precisions[i].reduction;
            cr_assert(event->label.dtype == dtype &&
                      event->sent_bytes == 1024 * stc_dtype_bytes(dtype));
            checked++;
        }
        cr_assert_eq(checked, 2 * 3);
    }
}

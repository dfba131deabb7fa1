// Each rank waits for its GPU once in a step, whatever the step holds and however it ends.
#include "train/gpu/run.h"

#include "collectives/group.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

TestSuite(gpu_waits, .timeout = 500);

enum { RANKS = 4, STEPS = 2 };

typedef struct trial {
    run run; // only its net, its options and `apart`
    stc_batch batches[STEPS];
    bool unsynchronized;
    stc_status (*act)(stc_trainer *trainer, stc_batch batch, stc_result *out_result); // or a step

    // What became of the last step.
    int64_t waits; // of all ranks
    stc_result result;
    char errors[RANKS][256];
    stc_tensor before[NET_PARAMETERS], after[NET_PARAMETERS];

    pthread_barrier_t meeting;
} trial;

// What rank 0 has begun on the host's transport: A to check the next call, G for exchanges
// between GPUs, L for the losses, and ? for anything else.
static char exchanges[64];
static stc_status (*real_start)(stc_transport *transport, stc_exchange *exchange);

static stc_status note_start(stc_transport *transport, stc_exchange *exchange) {
    const char *text = exchange->label.text;
    const char *kind = strstr(text, " on a GPU")       ? "G"
                       : strstr(text, "the next call") ? "A"
                       : strstr(text, "the losses")    ? "L"
                                                       : "?";
    size_t used = strlen(exchanges);
    if (used + 1 < sizeof exchanges && !(used && *kind != 'A' && exchanges[used - 1] == *kind))
        memcpy(exchanges + used, kind, 2);
    return real_start(transport, exchange);
}

static stc_status read_all(const trial *t, stc_trainer *trainer, int rank, const stc_tensor *to) {
    for (int i = 0; i < t->run.net->parameter_count; i++)
        STC_TRY(stc_trainer_read_weights(trainer, (stc_parameter){i + 1}, 0,
                                         stc_type_elements(to[i].type), rank ? NULL : to[i].data));
    return STC_OK;
}

static void watch_last_step(trial *t, stc_trainer *trainer, stc_group *world, int rank) {
    stc_transport *watched = world && rank == 0 ? world->transport : NULL;
    if (watched) {
        exchanges[0] = '\0';
        real_start = watched->start;
        watched->start = note_start;
    }
    pthread_barrier_wait(&t->meeting);
    int64_t waits = standin_count().host_waits;
    pthread_barrier_wait(&t->meeting);
    stc_result result = {0};
    stc_status status =
        (t->act ? t->act : stc_trainer_step)(trainer, t->batches[STEPS - 1], &result);
    snprintf(t->errors[rank], sizeof t->errors[rank], "%s",
             status ? stc_status_message(status) : "");
    stc_status_free(status);
    pthread_barrier_wait(&t->meeting);
    if (rank == 0) {
        t->waits = standin_count().host_waits - waits;
        t->result = result;
    }
    pthread_barrier_wait(&t->meeting);
    if (watched)
        watched->start = real_start;
}

static stc_status try_as_rank(stc_group *world, void *context) {
    trial *t = context;
    int rank = world ? stc_group_rank(world) : 0;
    stc_trainer_options options = t->run.options;
    options.world = world;
    stc_trainer *trainer = NULL;
    STC_TRY(net_try_trainer(t->run.net, t->batches[0], options, &trainer));
    stc_trainer_synchronize(trainer, !t->unsynchronized);
    stc_status status = stc_trainer_step(trainer, t->batches[0], NULL);
    if (!status)
        status = read_all(t, trainer, rank, t->before);
    if (!status) {
        watch_last_step(t, trainer, world, rank);
        status = read_all(t, trainer, rank, t->after);
    }
    stc_trainer_destroy(trainer);
    return status;
}

static void carry_out(trial *t) {
    for (int i = 0; i < t->run.net->parameter_count; i++) {
        t->before[i] = lasting_tensor(t->run.net->weights[i].type);
        t->after[i] = lasting_tensor(t->run.net->weights[i].type);
    }
    standin_reset((standin_options){.seed = 2 + t->run.apart});
    cr_assert_eq(pthread_barrier_init(&t->meeting, NULL, t->run.apart ? RANKS : 1), 0);
    EXPECT_OK(t->run.apart ? stc_run_ranks(RANKS, 120, try_as_rank, t) : try_as_rank(NULL, t));
    pthread_barrier_destroy(&t->meeting);
    cr_assert_null(standin_violation());
}

// Two stages of two replicas: on one GPU, or on four over NCCL.
static trial trial_of(const net *n, bool apart) {
    trial t = {.run = sharded_run(STC_CUDA, apart),
               .batches = {vector_batch(STC_F32, 4, 1), vector_batch(STC_F32, 4, 2)}};
    t.run.net = n;
    t.run.options.optimizer.weight_decay = 0.1; // so that even a zero gradient moves the weights
    return t;
}

static void expect_one_wait(trial *t, const char *error, bool moves) {
    carry_out(t);
    cr_assert_eq(t->waits, RANKS, "%d ranks waited %d times", RANKS, (int)t->waits);
    if (t->run.apart)
        cr_assert_str_eq(exchanges + strspn(exchanges, "A"), "GL");
    for (int rank = 0; rank < (t->run.apart ? RANKS : 1); rank++)
        cr_assert(error ? strstr(t->errors[rank], error) != NULL : !t->errors[rank][0],
                  "rank %d was told \"%s\"", rank, t->errors[rank]);
    for (int i = 0; i < t->run.net->parameter_count; i++) {
        size_t bytes = (size_t)stc_type_bytes(t->before[i].type);
        cr_assert_eq(memcmp(t->before[i].data, t->after[i].data, bytes) != 0, moves);
    }
}

// Sets an element of "y", or of the targets.
static void spoil(stc_batch batch, int64_t element, double value) {
    stc_tensor_set(&(stc_tensor){batch.tensors[1].type, (void *)batch.tensors[1].data}, element,
                   value);
}

Test(gpu_waits, there_is_one_also_with_offload_and_with_gradients_that_were_kept_whole) {
    for (int variant = 0; variant < 6; variant++) {
        trial t = trial_of(dense_net(STC_F32, 2), variant % 2);
        t.run.options.offload = variant / 2 == 1 ? 7 : 0;
        t.unsynchronized = variant / 2 == 2;
        expect_one_wait(&t, NULL, true);
    }
}

Test(gpu_waits, a_loss_that_is_not_finite_on_one_rank_stops_the_update_on_all_gpus) {
    for (int apart = 0; apart < 2; apart++) {
        trial t = trial_of(bystander_net(STC_F32), apart);
        spoil(t.batches[1], 3L * WIDTH, NAN);
        expect_one_wait(&t, "step 2: the loss is NaN", false);
    }
}

Test(gpu_waits, so_does_an_overflow_in_f16_and_that_is_no_error) {
    for (int apart = 0; apart < 2; apart++) {
        trial t = trial_of(dense_net(STC_F32, 2), apart);
        t.run.options.precision = (stc_precision){.parameters = STC_F16, .loss_scale = 1024};
        spoil(t.batches[1], 3L * WIDTH, 6e4);
        expect_one_wait(&t, NULL, false);
        cr_assert(t.result.overflowed && isfinite(t.result.loss));
    }
}

Test(gpu_waits, and_so_does_a_batch_with_no_target) {
    for (int apart = 0; apart < 2; apart++) {
        trial t = trial_of(transformer(STC_F32, 1), apart);
        for (int step = 0; step < STEPS; step++)
            t.batches[step] = run_batch(step);
        for (int i = 0; i < stc_type_elements(t.batches[1].tensors[1].type); i++)
            spoil(t.batches[1], i, -100);
        expect_one_wait(&t, NULL, false);
        cr_assert(t.result.skipped);
    }
}

enum { GAIN = 2, MEAN, VARIANCE };

static void dense_and_norm(net_context *c, stc_tuple *tuple) {
    dense(c, tuple);
    stc_running_moments running = {.mean = net_parameter(c, MEAN),
                                   .variance = net_parameter(c, VARIANCE)};
    tuple->values[0] =
        stc_batch_norm(c->graph, tuple->values[0], net_use(c, GAIN), STC_ABSENT, running, 1e-3);
}

Test(gpu_waits, running_moments_need_no_further_one_and_have_the_bits_of_one_rank) {
    net *n = dense_net(STC_F32, 2);
    n->layers[1].forward = dense_and_norm;
    for (int i = GAIN; i <= VARIANCE; i++)
        n->options[net_add_parameter(n, 0, WIDTH)].buffer = i != GAIN;
    trial t = trial_of(n, false);
    t.run.options.sharding.exact = true;
    t.run.options.micro_batch_rows = 2;
    trial alone = t;
    alone.run.options.ranks = alone.run.options.replicas = 1;
    carry_out(&alone);
    for (int apart = 0; apart < 2; apart++) {
        t.run.apart = apart;
        expect_one_wait(&t, NULL, true);
        for (int i = 0; i < n->parameter_count; i++)
            expect_close(&t.after[i], &alone.after[i], 0, "a parameter");
    }
}

static stc_status step_in_halves(stc_trainer *trainer, stc_batch batch, stc_result *out_result) {
    STC_TRY(stc_trainer_backward(trainer, batch, out_result));
    return stc_trainer_update(trainer, out_result);
}

Test(gpu_waits, each_half_of_a_step_checks_consistency_and_waits_as_often_as_a_whole_one) {
    trial t = trial_of(dense_net(STC_F32, 2), true);
    expect_one_wait(&t, NULL, true);
    int checks = (int)strspn(exchanges, "A");
    char expected[sizeof exchanges];
    snprintf(expected, sizeof expected, "%.*sGL%.*sG", checks, exchanges, checks, exchanges);
    t.act = step_in_halves;
    carry_out(&t);
    cr_assert_eq(t.waits, 2L * RANKS);
    cr_assert_str_eq(exchanges, expected);

    // An evaluation finds its pass once.
    t.act = stc_trainer_evaluate;
    carry_out(&t);
    cr_assert(checks > 0 && (int)strspn(exchanges, "A") == checks);
}

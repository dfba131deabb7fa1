// Ranks of a world whose models, options or calls differ.
#include "support/probe.h"
#include "support/world.h"

#include "base/threads/event_count.h"

#include <math.h>
#include <string.h>

TestSuite(calls, .timeout = 120);

static void linear_only(net_context *c, stc_tuple *tuple) {
    tuple->values[0] = stc_linear(c->graph, tuple->values[0], net_use(c, c->argument), STC_ABSENT);
}

static void drop_an_op(int rank, const net **n, stc_trainer_options *options) {
    (void)options;
    static net other;
    if (rank == 1) {
        other = **n;
        other.layers[2].forward = linear_only;
        *n = &other;
    }
}

Test(calls, layers_that_compute_different_things_are_named) {
    world_run run = {
        .net = dense_net(STC_F32, 2), .batch = vector_batch(STC_F32, 2, 1), .adjust = drop_an_op};
    EXPECT_ERROR(run_world(&run, 2), STC_INVALID, "but rank 1 has \"layer 'layer2' with");
}

static stc_scheduler schedulers[2]; // by rank

static void take_own_scheduler(int rank, const net **n, stc_trainer_options *options) {
    (void)n;
    options->scheduler = &schedulers[rank];
}

Test(calls, schedules_that_differ_under_one_name_are_refused) {
    world_run run = {.net = dense_net(STC_F32, 4),
                     .batch = vector_batch(STC_F32, 2, 1),
                     .options.ranks = 2,
                     .adjust = take_own_scheduler};
    stc_schedule *fixed[2];
    for (int rank = 0; rank < 2; rank++) {
        EXPECT_OK(stc_schedule_create(stc_scheduler_at(rank), 2, 2, &fixed[rank]));
        schedulers[rank] = (stc_scheduler){.name = "mine.csv", .fixed = fixed[rank]};
    }
    EXPECT_ERROR(run_world(&run, 2), STC_INVALID, "but rank 1 has \"a fixed schedule of digest");
    for (int rank = 0; rank < 2; rank++) {
        stc_schedule_destroy(fixed[rank]);
        schedulers[rank] = stc_scheduler_interleaved(2 + rank);
    }
    EXPECT_ERROR(run_world(&run, 2), STC_INVALID, "has \"schedule interleaved, with 3 stages");
}

typedef enum deviation {
    RATE,
    LATE_RATE,
    FROZEN,
    VARIANT,
    SYNCHRONIZATION,
    ROWS,
    MODE,
    BAD_BATCH
} deviation;

typedef struct parting {
    deviation how;
    const char *words;
    stc_batch longer;
} parting;

static stc_status deviate(stc_trainer *trainer, stc_batch batch, const parting *p, bool odd) {
    STC_TRY(stc_trainer_set_learning_rate(trainer, odd && p->how == RATE ? 0.25 : 0.5));
    STC_TRY(stc_trainer_freeze(trainer, (stc_parameter){1}, odd && p->how == FROZEN));
    STC_TRY(stc_trainer_set_variant(trainer, odd && p->how == VARIANT));
    stc_trainer_synchronize(trainer, !(odd && p->how == SYNCHRONIZATION));
    if (odd && p->how == MODE)
        return stc_trainer_evaluate(trainer, batch, NULL);
    if (p->how == LATE_RATE) {
        STC_TRY(stc_trainer_backward(trainer, batch, NULL));
        STC_TRY(stc_trainer_set_learning_rate(trainer, odd ? 0.25 : 0.5));
        return stc_trainer_update(trainer, NULL);
    }
    if (odd && p->how == BAD_BATCH)
        batch.count = 1;
    return stc_trainer_step(trainer, odd && p->how == ROWS ? p->longer : batch, NULL);
}

// Every rank must get the error, and once they agree again the step must go through.
static stc_status part_and_meet(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)s;
    const parting *p = run->context;
    stc_status status = deviate(trainer, run->batch, p, rank == 2);
    bool told = strstr(stc_status_message(status), p->words) != NULL;
    if (!told)
        return stc_status_wrap(status ? status : stc_fail(STC_FAILED, "success"), "unexpected");
    stc_status_free(status);
    if (p->how != LATE_RATE)
        return deviate(trainer, run->batch, p, false);
    STC_TRY(stc_trainer_set_learning_rate(trainer, 0.5));
    return stc_trainer_update(trainer, NULL);
}

Test(calls, a_call_that_differs_is_refused_on_every_rank_with_both_sides_and_the_run_can_go_on) {
    parting partings[] = {
        {.how = RATE, "'y' f32[4, 12], then an update at the learning rate 0.25"},
        {.how = LATE_RATE, "rate 0.5\", but rank 2 has \"an update at the learning rate 0.25"},
        {.how = FROZEN, "then an update at the learning rate 0.5, 'p0' frozen"},
        {.how = VARIANT, "but rank 2 has \"training in variant 1"},
        {.how = SYNCHRONIZATION, "but rank 2 has \"training in variant 0 without synchronization"},
        {.how = ROWS, "rate 0.5\", but rank 2 has \"training in variant 0, on 'x' f32[6"},
        {.how = MODE, "but rank 2 has \"evaluation"},
        {.how = BAD_BATCH, "'y'"},
    };
    for (int i = 0; i < STC_COUNT(partings); i++) {
        partings[i].longer = vector_batch(STC_F32, 6, 1);
        world_run run = {.net = dense_net(STC_F32, 2),
                         .batch = vector_batch(STC_F32, 4, 1),
                         .options = {.ranks = 2, .variants = 2},
                         .drive = part_and_meet,
                         .context = &partings[i]};
        EXPECT_OK(run_world(&run, 4));
    }
}

static int64_t tight_limit;

static void tighten_rank_1(int rank, const net **n, stc_trainer_options *options) {
    (void)n;
    options->memory_limit = rank == 1 ? tight_limit : 0;
    options->threads = 1 + rank;
}

static stc_status note_memory(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)run, (void)s;
    if (rank == 0)
        tight_limit = stc_trainer_memory(trainer, 0).planned_bytes * 3 / 4;
    return STC_OK;
}

static stc_status outgrow_rank_1(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)rank, (void)s;
    if (stc_trainer_layout(trainer).recompute == STC_RECOMPUTE_NEVER)
        return stc_fail(STC_FAILED, "a rank has not followed the leanest");
    stc_status status = stc_trainer_step(trainer, *(const stc_batch *)run->context, NULL);
    if (!strstr(stc_status_message(status), "but its memory limit is"))
        return stc_status_wrap(status ? status : stc_fail(STC_FAILED, "success"), "unexpected");
    stc_status_free(status);
    return stc_trainer_step(trainer, run->batch, NULL);
}

Test(calls, all_ranks_take_the_plan_that_fits_the_smallest_and_refuse_what_it_refuses) {
    stc_batch huge = token_batch(2, 2048, 1);
    world_run run = {.net = transformer(STC_F32, 4),
                     .batch = token_batch(16, 64, 1),
                     .options = {.replicas = 2, .scheduler = stc_scheduler_find("gpipe")},
                     .drive = note_memory,
                     .context = &huge};
    EXPECT_OK(run_world(&run, 2));
    run.adjust = tighten_rank_1;
    run.drive = outgrow_rank_1;
    EXPECT_OK(run_world(&run, 2));
}

static stc_event_count release;

static stc_status hang_in_op(const probe *self, const stc_call *call) {
    (void)self, (void)call;
    stc_event_count_wait(&release, 0, 0, INFINITY);
    return STC_OK;
}

static void hanging(net_context *c, stc_tuple *tuple) {
    dense(c, tuple);
    tuple->values[0] = apply_probe(c->graph, (probe){.notify = hang_in_op}, tuple->values[0]);
}

static stc_status hang_in_source(void *context, const stc_parameter_info *parameter, int64_t first,
                                 int64_t count, void *out_data) {
    (void)context, (void)parameter, (void)first, (void)count, (void)out_data;
    return hang_in_op(NULL, NULL);
}

// The sanitizers see it if the rank, on coming back, touches the world that has been destroyed.
static void let_go(void) {
    stc_event_count_notify(&release);
    stc_event_count never = {0};
    stc_event_count_wait(&never, 0, 0, stc_clock_seconds() + 0.3);
}

Test(calls, a_rank_that_was_abandoned_in_an_op_never_touches_its_world_again) {
    net *n = dense_net(STC_F32, 1);
    n->layers[1].forward = hanging;
    world_run run = {.net = n,
                     .batch = vector_batch(STC_F32, 2, 1),
                     .options = {.timeout = 0.3, .hook.fire = tell_spy}};
    EXPECT_ERROR(run_world(&run, 1), STC_TIMED_OUT,
                 "rank 0 has made no progress for 0.3 s (stage 0");
    let_go();
}

static stc_status create_from_a_stuck_source(stc_group *world, void *context) {
    stc_trainer *trainer = NULL;
    stc_trainer_options options = {.world = world, .timeout = 0.3, .weights.read = hang_in_source};
    return stc_trainer_create(context, vector_batch(STC_F32, 2, 1), &options, &trainer);
}

Test(calls, nor_does_one_that_was_stuck_in_its_weight_source) {
    stc_model *model = NULL;
    EXPECT_OK(net_model(dense_net(STC_F32, 1), &model));
    EXPECT_ERROR(stc_run_ranks(1, 60, create_from_a_stuck_source, model), STC_TIMED_OUT,
                 "rank 0 has made no progress for 0.3 s (in the source of its weights)");
    stc_model_destroy(model);
    let_go();
}

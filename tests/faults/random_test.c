// Random models under random layouts, schedules of a user's own and delays equal the plain model.
#include "faults/sweep.h"
#include "support/samples.h"
#include "support/tangle.h"

#include <stdatomic.h>
#include <unistd.h>

enum { MOST_STAGES = 9, MOST_MICRO_BATCHES = 9, STRATEGIES = 4, ALL_OFFLOADS = 7 };

// A scheduler's functions get no context.
static uint64_t schedule_seed;
static int stages_per_rank;

// Each round of stages goes to the ranks in turn, from a random one and in a random direction.
static int place_at_random(int stage, int ranks) {
    tangle dice = {.seed = stc_random_derive(schedule_seed, (uint64_t)(stage / ranks))};
    int step = tangle_draw(&dice, 2) ? 1 : ranks - 1;
    return (tangle_draw(&dice, ranks) + stage * step) % ranks;
}

typedef enum progress { NOT_BEGUN, AFTER_F, AFTER_I, AFTER_W } progress;

// Any order in which one processor could run all the actions is free of deadlock.
static stc_status generate_at_random(stc_schedule *schedule, int ranks, int micro_batches) {
    tangle dice = {.seed = schedule_seed};
    progress reached[MOST_STAGES][MOST_MICRO_BATCHES] = {0};
    int stages = stages_per_rank * ranks;
    for (int left = stages * micro_batches; left;) {
        int stage = tangle_draw(&dice, stages);
        int m = tangle_draw(&dice, micro_batches);
        progress *own = &reached[stage][m];
        if (*own == NOT_BEGUN && (stage == 0 || reached[stage - 1][m] >= AFTER_F)) {
            stc_schedule_append(schedule, (stc_action){stage, STC_FORWARD, m});
            *own = AFTER_F;
        } else if (*own == AFTER_F && (stage == stages - 1 || reached[stage + 1][m] >= AFTER_I)) {
            bool whole = tangle_draw(&dice, 2);
            stc_schedule_append(schedule,
                                (stc_action){stage, whole ? STC_BACKWARD : STC_INPUT_GRADIENT, m});
            *own = whole ? AFTER_W : AFTER_I;
            left -= whole;
        } else if (*own == AFTER_I) {
            stc_schedule_append(schedule, (stc_action){stage, STC_WEIGHT_GRADIENT, m});
            *own = AFTER_W;
            left--;
        }
    }
    return STC_OK;
}

// One layer in eight takes up to half a millisecond more, which is far more than any takes itself.
static void dawdle(void *delays, const stc_hook_event *event) {
    uint64_t key = stc_random_derive(schedule_seed, (uint64_t)event->first_row);
    uint64_t draw = stc_random_derive(key, 2 * (uint64_t)event->layer + event->backward);
    if (draw % 8)
        return;
    atomic_fetch_add((atomic_long *)delays, 1);
    usleep((useconds_t)(draw / 8 % 500));
}

static stc_trainer_options draw_layout(tangle *dice) {
    stc_trainer_options options = {.ranks = 1 + tangle_draw(dice, 4), .timeout = 60};
    options.replicas = 1 + tangle_draw(dice, 3);
    options.threads = 1 + tangle_draw(dice, 2);
    options.micro_batch_rows = 1 + tangle_draw(dice, 2);
    options.recompute = STC_RECOMPUTE_NEVER + tangle_draw(dice, 3);
    options.offload = tangle_draw(dice, ALL_OFFLOADS + 1);
    stc_sharding *sharding = &options.sharding;
    sharding->strategy = STC_SHARD_NONE + tangle_draw(dice, STRATEGIES);
    sharding->shard_size = sharding->strategy == STC_SHARD_HYBRID ? 2 - options.replicas % 2 : 0;
    sharding->exact = tangle_draw(dice, 4) == 0;
    sharding->wrap = tangle_draw(dice, 3);
    sharding->backward_prefetch = tangle_draw(dice, 3);
    sharding->prefetch_limit = tangle_draw(dice, 4);
    return options;
}

Test(random, models_layouts_schedules_and_delays_equal_plain) {
    atomic_long delays = 0;
    long trials = sweep_size(30, 2000);
    for (long trial = 0; trial < trials; trial++) {
        if (!sweep_owns(trial))
            continue;
        schedule_seed = stc_random_derive(sweep_seed(), (uint64_t)trial);
        tangle dice = {.seed = stc_random_derive_name(schedule_seed, "layout")};
        stc_trainer_options options = draw_layout(&dice);
        stages_per_rank = 1 + tangle_draw(&dice, options.ranks < 4 ? 3 : 2);
        stc_scheduler own = {.name = "random",
                             .stages_per_rank = stages_per_rank,
                             .place = place_at_random,
                             .generate = generate_at_random};
        options.scheduler =
            tangle_draw(&dice, 4) ? &own : scheduler_number(tangle_draw(&dice, SCHEDULERS));
        options.hook = (stc_hook){.fire = dawdle, .context = &delays};
        stc_batch batches[] = {vector_batch(STC_F64, 1 + tangle_draw(&dice, MOST_MICRO_BATCHES), 1),
                               vector_batch(STC_F64, 3, 2)};
        expect_equals_plain(tangled_net(STC_F64, tangle_draw(&dice, 1 << 20)), batches, 2, options);
    }
    cr_expect_gt(atomic_load(&delays), 0);
    cr_log_info("random runs: %ld trials", trials);
}

// The host memory that programs take while they are made and after, in counted bytes.
#include "support/grid.h"
#include "support/lowered.h"
#include "support/world.h"

#include "device/meta.h"
#include "program/cursor.h"
#include "train/state/rank_file.h"
#include "train/trainer.h"

#include <malloc.h>
#include <stdatomic.h>

enum { BLOCKS = 8, FEW = 64, MANY = 512 };

static _Atomic int64_t held, most_held;
static int64_t until_failure; // in allocations; 0 for never

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker's names
void *__real_stc_allocate(int64_t count, size_t item_size);
void *__wrap_stc_allocate(int64_t count, size_t item_size);
void __real_stc_free(void *memory);
void __wrap_stc_free(void *memory);

void *__wrap_stc_allocate(int64_t count, size_t item_size) {
    if (until_failure && --until_failure == 0)
        return NULL;
    void *memory = __real_stc_allocate(count, item_size);
    held += (int64_t)malloc_usable_size(memory);
    int64_t now = held;
    if (now > most_held)
        most_held = now;
    return memory;
}

void __wrap_stc_free(void *memory) {
    held -= (int64_t)malloc_usable_size(memory);
    __real_stc_free(memory);
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

// Gives what is held now.
static int64_t restart_peak(void) {
    int64_t now = held;
    most_held = now;
    return now;
}

typedef struct usage {
    int64_t peak;
    int64_t metered;
    int64_t kept;
    int64_t counted;  // by the program itself
    int64_t unrolled; // what its instructions and arguments would take in full
    bool loops;
} usage;

static usage lower_again(lowered *p, int micro_batches) {
    stc_program_clear(&p->program);
    int64_t before = restart_peak();
    stc_memory_meter meter = {0};
    EXPECT_OK(stc_lower_pass(&p->placement, &p->compiled->signature, micro_batches,
                             STC_SYNCHRONIZED, &meter, &p->program));
    usage u = {
        .metered = meter.peak, .peak = most_held - before, .kept = held - before, .loops = true};
    for (int rank = 0; rank < p->program.rank_count; rank++) {
        u.counted += p->program.ranks[rank].bytes;
        u.loops &= p->program.ranks[rank].listing.repeats > 0;
        for (stc_cursor at = stc_cursor_of(&p->program, rank); stc_next_section(&at);)
            u.unrolled += at.section->instruction_count * (int64_t)sizeof(stc_instruction) +
                          at.section->argument_count * (int64_t)sizeof(stc_buffer_slice);
    }
    return u;
}

// From 0 to 3: plain, sharded, on a GPU, and on a GPU with everything offloaded.
static lowered *lower_variant(const stc_scheduler *scheduler, int variant) {
    net *n = transformer(STC_F32, BLOCKS);
    n->dropout = 0.1;
    int replicas = 1 + variant % 2;
    return lower_net(
        n, token_batch(1, 2, 1),
        (stc_placement_options){.compiled.backend = variant >= 2 ? &stc_meta_backend : NULL,
                                .scheduler = scheduler,
                                .ranks = 3,
                                .replicas = replicas,
                                .sharding.strategy = replicas > 1 ? STC_SHARD_FULL : STC_SHARD_NONE,
                                .offload = variant == 3 ? ALL_OFFLOADS : 0,
                                .recompute = STC_RECOMPUTE_NEVER});
}

// All that grows is the order of the data, and a check for each 32 losses.
Test(host_memory, under_1f1b_a_program_is_a_loop_and_is_never_made_in_full) {
    for (int variant = 0; variant < 4; variant++) {
        lowered *p = lower_variant(stc_scheduler_find("1f1b"), variant);
        usage few = lower_again(p, FEW), many = lower_again(p, MANY);
        cr_expect(many.loops, "variant %d", variant);
        cr_expect_lt(many.kept - few.kept, 32L * (MANY - FEW), "variant %d", variant);
        cr_expect_lt(many.peak - few.peak, (many.unrolled - few.unrolled) / 20, "variant %d",
                     variant);
        lowered_clear(p);
    }
}

Test(host_memory,
     under_any_schedule_a_program_is_a_fraction_of_its_instructions_and_knows_its_bytes) {
    for (int variant = 0; variant < SCHEDULERS * 4; variant = grid_next(variant)) {
        lowered *p = lower_variant(scheduler_number(variant % SCHEDULERS), variant % 4);
        usage u = lower_again(p, MANY / 2);
        cr_expect_lt(u.kept, u.unrolled / 5, "variant %d: %ld of %ld", variant, u.kept, u.unrolled);
        cr_expect_lt(u.peak, u.unrolled * 2 / 3, "variant %d: %ld of %ld", variant, u.peak,
                     u.unrolled);
        cr_expect(u.kept < u.counted + 16384 && u.counted < u.kept * 5 / 4, "variant %d", variant);
        cr_expect(u.peak < u.metered * 21 / 20 && u.metered < u.peak * 5 / 4,
                  "variant %d: %ld, metered as %ld", variant, u.peak, u.metered);
        lowered_clear(p);
    }
}

Test(host_memory, lowering_for_a_gpu_that_offloads_ends_cleanly_whichever_allocation_fails) {
    lowered *p = lower_variant(stc_scheduler_find("zb1p"), 3);
    stc_program_clear(&p->program);
    int64_t before = held;
    for (int failing = 1; !until_failure; failing = grid_next(failing)) {
        until_failure = failing;
        stc_status status = stc_lower_pass(&p->placement, &p->compiled->signature, 3,
                                           STC_SYNCHRONIZED, &(stc_memory_meter){0}, &p->program);
        cr_assert(until_failure ? !status : status && stc_status_code(status) == STC_OUT_OF_MEMORY,
                  "allocation %d", failing);
        stc_status_free(status);
        cr_assert(until_failure || held == before, "allocation %d", failing);
    }
    until_failure = 0;
    lowered_clear(p);
}

Test(host_memory, what_a_trainer_holds_for_more_micro_batches_is_in_its_plan) {
    const net *n = transformer(STC_F32, BLOCKS);
    const char *const schedules[] = {"1f1b", "gpipe"};
    for (int i = 0; i < STC_COUNT(schedules); i++) {
        int64_t unplanned[2];
        for (int many = 0; many < 2; many++) {
            stc_batch batch = token_batch(many ? MANY : 4, 2, 1);
            int64_t before = held;
            stc_trainer *trainer =
                net_trainer(n, batch,
                            (stc_trainer_options){.ranks = 1,
                                                  .replicas = 1,
                                                  .threads = 1,
                                                  .scheduler = stc_scheduler_find(schedules[i])});
            EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
            unplanned[many] = held - before - stc_trainer_memory(trainer, 0).program_bytes;
            stc_trainer_destroy(trainer);
        }
        cr_expect_leq(unplanned[1], unplanned[0], "%s", schedules[i]);
    }
}

Test(host_memory, a_deep_models_graphs_are_in_the_plan) {
    stc_batch batch = token_batch(5, 2, 1);
    for (int variant = 0; variant < 4; variant = grid_next(variant)) {
        const net *n = transformer(STC_F32, BLOCKS);
        int64_t before = held, planned = 0;
        int ranks = 1 + variant % 2;
        stc_trainer *trainer =
            net_trainer(n, batch,
                        (stc_trainer_options){.ranks = ranks,
                                              .replicas = 1,
                                              .threads = 1,
                                              .micro_batch_rows = 2,
                                              .recompute = variant / 2 ? STC_RECOMPUTE_SELECTIVE
                                                                       : STC_RECOMPUTE_NEVER});
        EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
        EXPECT_OK(stc_trainer_evaluate(trainer, batch, NULL));
        for (int rank = 0; rank < ranks; rank++)
            planned += stc_trainer_memory(trainer, rank).program_bytes;
        cr_expect(held - before < planned * 21 / 20 && held - before > planned * 3 / 4,
                  "variant %d holds %ld of %ld", variant, held - before, planned);
        stc_trainer_destroy(trainer);
    }
}

static int64_t planned_in_process(const stc_trainer *trainer) {
    stc_layout layout = stc_trainer_layout(trainer);
    int64_t bytes = 0;
    for (int rank = 0; rank < layout.ranks * layout.replicas; rank++)
        bytes += stc_trainer_memory(trainer, rank).planned_bytes;
    return bytes;
}

Test(host_memory, recorded_steps_are_in_the_plan_and_take_what_it_says) {
    enum { STEPS = 5 };
    stc_batch batch = token_batch(FEW, 2, 1);
    const net *n = transformer(STC_F32, 2);
    stc_trainer_options options = {.ranks = 2,
                                   .replicas = 2,
                                   .sharding.strategy = STC_SHARD_FULL,
                                   .scheduler = stc_scheduler_find("1f1b")};
    stc_trainer *untraced = net_trainer(n, batch, options);
    options.recorded_steps = STEPS;
    stc_trainer *trainer = net_trainer(n, batch, options);
    int64_t step_bytes = stc_trainer_memory(trainer, 0).timeline_bytes;
    cr_assert_eq(stc_trainer_memory(untraced, 0).recorded_steps, 1);
    cr_assert_eq(stc_trainer_memory(trainer, 0).recorded_steps, STEPS);
    cr_assert_lt(
        labs(planned_in_process(trainer) - planned_in_process(untraced) - (STEPS - 1) * step_bytes),
        4);

    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    int64_t before = restart_peak();
    stc_trainer_record(trainer, true);
    for (int step = 0; step < STEPS; step++)
        EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    cr_assert(most_held - before <= STEPS * step_bytes && held - before > (STEPS - 1) * step_bytes,
              "%ld at the most, for steps of %ld", most_held - before, step_bytes);
    stc_trainer_destroy(trainer);
    stc_trainer_destroy(untraced);
}

Test(host_memory, an_evaluation_adds_its_larger_batches_and_is_refused_past_the_limit) {
    const net *n = transformer(STC_F32, 1);
    stc_trainer_options options = {.ranks = 1, .replicas = 1, .threads = 1};
    stc_batch few = token_batch(4, 4, 1), many = token_batch(MANY, 4, 1);
    stc_trainer *trainer = net_trainer(n, few, options);
    options.memory_limit = planned_in_process(trainer) + 4096;
    EXPECT_OK(stc_trainer_prepare(trainer, STC_EVALUATE, many));
    cr_assert_geq(trainer->cache.plan.host.process.batches, 2 * stc_type_bytes(many.tensors->type));
    stc_trainer_destroy(trainer);

    trainer = net_trainer(n, few, options);
    EXPECT_ERROR(stc_trainer_prepare(trainer, STC_EVALUATE, many), STC_INVALID,
                 "too large to run beside training");
    EXPECT_OK(stc_trainer_evaluate(trainer, few, NULL));
    cr_assert_leq(planned_in_process(trainer), options.memory_limit);
    stc_trainer_destroy(trainer);
}

Test(host_memory, a_save_that_waits_takes_a_small_buffer_however_large_the_file) {
    stc_rank_file file = {.bytes = INT64_C(1) << 36};
    cr_assert(stc_rank_file_open_window(&file, false));
    cr_assert_leq(file.window_bytes, 2 << 20);
    stc_rank_file_close(&file);
}

// ---- Planning ----

enum { MOST = 2048, UNCOUNTED = 1 << 20 };

typedef struct attempt {
    stc_status status;
    stc_trainer *trainer;
    int64_t peak;
} attempt;

// Its tensors are so small that the host's memory is most of its plan.
static attempt plan_long_step(const char *schedule, int rows, int64_t limit) {
    stc_model *model = NULL;
    EXPECT_OK(net_model(transformer(STC_F32, BLOCKS), &model));
    stc_batch batch = token_batch(rows, 2, 1);
    stc_trainer_options options = {.ranks = 2,
                                   .replicas = 1,
                                   .threads = 1,
                                   .scheduler = stc_scheduler_find(schedule),
                                   .recompute = STC_RECOMPUTE_ALWAYS,
                                   .memory_limit = limit};
    attempt a = {0};
    int64_t before = restart_peak();
    a.status = stc_trainer_plan(model, batch, &options, NULL, &a.trainer);
    a.peak = most_held - before;
    stc_model_destroy(model);
    return a;
}

Test(host_memory, the_peak_of_planning_is_in_the_plan) {
    attempt a = plan_long_step("gpipe", MOST, 0);
    EXPECT_OK(a.status);
    int64_t planned = planned_in_process(a.trainer);
    cr_assert(a.peak < planned + UNCOUNTED && planned < a.peak * 5 / 4, "%ld, planned as %ld",
              a.peak, planned);
    stc_trainer_destroy(a.trainer);
}

Test(host_memory, planning_that_cannot_fit_is_given_up_before_it_takes_the_memory) {
    const int64_t limit = 3 << 20;
    attempt a = plan_long_step("gpipe", 2 * MOST, limit);
    cr_assert_lt(a.peak, 2 * limit * 3 / 2);
    cr_assert(strstr(stc_status_message(a.status), "with schedule "), "%s",
              stc_status_message(a.status));
    EXPECT_ERROR(a.status, STC_INVALID, "to plan 4,096 micro-batches under gpipe");
}

Test(host_memory, there_is_room_to_lower_an_evaluation_beside_the_tensors) {
    stc_batch batch = token_batch(2L * MOST, 2, 1);
    attempt a = plan_long_step("1f1b", 2 * MOST, 0);
    EXPECT_OK(a.status);
    int64_t room = a.trainer->cache.plan.host.later_lowering,
            planned = planned_in_process(a.trainer);
    int64_t before = restart_peak();
    EXPECT_OK(stc_trainer_prepare(a.trainer, STC_EVALUATE, batch));
    cr_assert(most_held - before < room && most_held - before > room / 2, "%ld, with room for %ld",
              most_held - before, room);
    cr_assert_eq(planned_in_process(a.trainer), planned);
    stc_trainer_destroy(a.trainer);
}

// It leaves a bit for each pipeline rank whose instructions the trainer has.
static stc_status find_kept_ranks(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)s;
    STC_TRY(stc_trainer_step(trainer, run->batch, NULL));
    STC_TRY(stc_trainer_evaluate(trainer, run->batch, NULL));
    const stc_plan *plan = &trainer->cache.plan;
    for (int other = 0; other < plan->layout.degrees.ranks; other++) {
        bool kept = plan->update.ranks[other].heap.blocks;
        for (int i = 0; i < plan->buckets.count; i++)
            kept |= plan->buckets.items[i]->passes[0].program.ranks[other].heap.blocks != NULL;
        ((unsigned *)run->context)[rank] |= (unsigned)kept << other;
    }
    return STC_OK;
}

Test(host_memory, a_rank_of_a_world_keeps_only_its_own_instructions) {
    unsigned kept[4] = {0};
    world_run run = {.net = transformer(STC_F32, 1),
                     .batch = token_batch(4, 2, 1),
                     .options = {.ranks = 2, .replicas = 2},
                     .drive = find_kept_ranks,
                     .context = kept};
    EXPECT_OK(run_world(&run, STC_COUNT(kept)));
    cr_assert(kept[0] == 1 && kept[1] == 1 && kept[2] == 2 && kept[3] == 2);
}

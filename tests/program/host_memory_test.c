// The host memory that programs take while they are made and after, in counted bytes.
#include "support/grid.h"
#include "support/lowered.h"
#include "support/world.h"

#include "device/meta.h"
#include "program/cursor.h"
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

typedef struct usage {
    int64_t peak;
    int64_t kept;
    int64_t counted;  // by the program itself
    int64_t unrolled; // what its instructions and arguments would take in full
    bool loops;
} usage;

static usage lower_again(lowered *p, int micro_batches) {
    stc_program_clear(&p->program);
    int64_t before = held;
    most_held = before;
    EXPECT_OK(stc_lower_pass(&p->placement, &p->compiled->signature, micro_batches,
                             STC_SYNCHRONIZED, &p->program));
    usage u = {.peak = most_held - before, .kept = held - before, .loops = true};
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
                                           STC_SYNCHRONIZED, &p->program);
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

Test(host_memory, a_recorded_step_takes_what_the_plan_says) {
    stc_batch batch = token_batch(FEW, 2, 1);
    stc_trainer *trainer = net_trainer(
        transformer(STC_F32, 2), batch,
        (stc_trainer_options){.ranks = 2, .replicas = 2, .sharding.strategy = STC_SHARD_FULL});
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    int64_t before = held, said = stc_trainer_memory(trainer, 0).timeline_bytes;
    stc_trainer_record(trainer, true);
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    cr_assert(held - before >= said && held - before < said + 8192);
    stc_trainer_destroy(trainer);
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

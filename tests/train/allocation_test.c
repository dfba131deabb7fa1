// The linker sends every call that the library makes to an allocator through here.
#include "support/grid.h"
#include "support/samples.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_long calls;
static atomic_long doomed; // the call that fails, or 0

static bool may_allocate(void) {
    return atomic_fetch_add(&calls, 1) + 1 != atomic_load(&doomed);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
#define WRAP(result, name, parameters, arguments, failure)                                         \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters;                                                               \
    result __wrap_##name parameters {                                                              \
        return may_allocate() ? __real_##name arguments : (failure);                               \
    }

WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NULL)
WRAP(int, posix_memalign, (void **out, size_t alignment, size_t size), (out, alignment, size),
     ENOMEM)
WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset), MAP_FAILED)
// NOLINTEND(bugprone-reserved-identifier)

Test(allocation, a_steady_step_allocates_nothing) {
    net *n = transformer(STC_F32, 2);
    n->dropout = 0.1;
    stc_batch batches[] = {token_batch(5, 4, 1), token_batch(8, 9, 2)};
    for (int index = 0; index < SCHEDULERS; index++) {
        stc_trainer_options options = {.ranks = 3,
                                       .threads = 2,
                                       .micro_batch_rows = 2,
                                       .optimizer = stc_adamw(0.01),
                                       .scheduler = scheduler_number(index),
                                       .recompute = STC_RECOMPUTE_EXCEPT_LAST};
        options.replicas = 1 + index % 3;
        options.precision.parameters = index == 2 ? STC_BF16 : STC_F32;
        options.sharding.strategy = index == 1 ? STC_SHARD_FULL : STC_SHARD_AUTO;
        options.offload = index == 1 ? STC_OFFLOAD_PARAMETERS | STC_OFFLOAD_ACTIVATIONS : 0;
        stc_trainer *trainer = net_trainer(n, batches[0], options);
        long unprepared = atomic_load(&calls);
        EXPECT_OK(stc_trainer_prepare(trainer, STC_TRAIN, batches[1]));
        EXPECT_OK(stc_trainer_prepare(trainer, STC_EVALUATE, batches[0]));
        long prepared = atomic_load(&calls);
        stc_result result;
        for (int step = 0; step < 6; step++) {
            EXPECT_OK(stc_trainer_set_learning_rate(trainer, 0.01 / (step + 1)));
            EXPECT_OK(stc_trainer_step(trainer, batches[step % 2], &result));
            EXPECT_OK(stc_trainer_evaluate(trainer, batches[0], &result));
        }
        long afterwards = atomic_load(&calls);
        cr_assert_gt(prepared, unprepared, "the counter does not see the library");
        cr_assert_eq(afterwards, prepared);
        stc_trainer_destroy(trainer);
    }
}

static stc_status live_a_life(const net *n, const stc_batch *batches, double *out_loss) {
    stc_trainer_options options = {.ranks = 2,
                                   .optimizer = stc_adamw(0.01),
                                   .recompute = STC_RECOMPUTE_ALWAYS,
                                   .scheduler = stc_scheduler_find("gpipe")};
    options.replicas = 2;
    options.sharding.strategy = STC_SHARD_FULL;
    stc_trainer *trainer = NULL;
    STC_TRY(net_try_trainer(n, batches[0], options, &trainer));
    stc_result result = {0};
    stc_trainer_record(trainer, true);
    stc_status status = stc_trainer_step(trainer, batches[0], &result);
    if (!status)
        status = stc_trainer_step(trainer, batches[1], &result);
    stc_trainer_destroy(trainer);
    *out_loss = result.loss;
    return status;
}

static void tied_with_a_checkpoint(net_context *c, stc_tuple *tuple) {
    read_x(c, tuple);
    stc_checkpoint_begin(c->graph);
    dense(c, tuple);
    stc_checkpoint_end(c->graph);
    net_stash(c, 0, tuple->values[0]);
}

static void tied_with_a_loss(net_context *c, stc_tuple *tuple) {
    tuple->values[0] = stc_dropout(c->graph, net_fetch(c, 0), 0.1);
    dense(c, tuple);
    fit_y(c, tuple);
}

Test(allocation, whichever_one_fails_there_is_an_error_and_no_crash_leak_or_wrong_result) {
    setenv("HWLOC_SYNTHETIC", "pu:1", 1); // reading the real machine would take most of the time
    net *n = net_create(STC_F32);
    net_add_layer(n, tied_with_a_checkpoint, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, tied_with_a_loss, 0);
    stc_batch batches[] = {vector_batch(STC_F32, 1, 1), vector_batch(STC_F32, 2, 2)};
    double expected = 0;
    atomic_store(&calls, 0);
    EXPECT_OK(live_a_life(n, batches, &expected));
    for (long nth = 1, total = atomic_load(&calls); nth <= total;
         nth = grid_next_for_races((int)nth)) {
        double loss = 0;
        atomic_store(&calls, 0);
        atomic_store(&doomed, nth);
        stc_status status = live_a_life(n, batches, &loss);
        atomic_store(&doomed, 0);
        if (status)
            EXPECT_ERROR(status, STC_OUT_OF_MEMORY, "out of memory");
        else
            cr_assert_eq(loss, expected);
    }
}

// Under this limit it compiles the selective model too, and weighs all ways to recompute.
// That takes too many allocations to fail each.
Test(allocation, nor_while_the_planner_chooses_what_to_recompute) {
    setenv("HWLOC_SYNTHETIC", "pu:1", 1);
    stc_model *model = NULL;
    EXPECT_OK(net_model(transformer(STC_F32, 2), &model));
    stc_batch batch = token_batch(1, 256, 1);
    stc_trainer_options options = {.ranks = 1, .recompute = STC_RECOMPUTE_ALWAYS};
    stc_trainer *trainer = NULL;
    EXPECT_OK(stc_trainer_plan(model, batch, &options, NULL, &trainer));
    options.memory_limit = stc_trainer_memory(trainer, 0).planned_bytes;
    options.recompute = STC_RECOMPUTE_AUTO;
    stc_trainer_destroy(trainer);

    atomic_store(&calls, 0);
    EXPECT_OK(stc_trainer_plan(model, batch, &options, NULL, &trainer));
    cr_assert_eq(stc_trainer_layout(trainer).recompute, STC_RECOMPUTE_EXCEPT_LAST);
    stc_trainer_destroy(trainer);
    for (long nth = 1, total = atomic_load(&calls); nth <= total; nth += 23L * GRID_STRIDE) {
        atomic_store(&calls, 0);
        atomic_store(&doomed, nth);
        stc_status status = stc_trainer_plan(model, batch, &options, NULL, &trainer);
        atomic_store(&doomed, 0);
        if (status)
            EXPECT_ERROR(status, STC_OUT_OF_MEMORY, "out of memory");
        else
            stc_trainer_destroy(trainer);
    }
    stc_model_destroy(model);
}

static stc_model *one_block_llama(void) {
    char folder[] = "/tmp/stagecoach-allocation-XXXXXX", path[64];
    cr_assert(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/config.json", folder);
    FILE *file = fopen(path, "w");
    const char *config =
        "{\"model_type\": \"llama\", \"num_hidden_layers\": 1, \"vocab_size\": 4096, "
        "\"hidden_size\": 4096, \"intermediate_size\": 14336, "
        "\"num_attention_heads\": 32, \"max_position_embeddings\": 65536}";
    cr_assert(file && fputs(config, file) >= 0 && fclose(file) == 0);
    stc_language_model *opened = lasting(sizeof *opened);
    stc_status status = stc_language_model_open(path, NULL, opened);
    cr_assert(unlink(path) == 0 && rmdir(folder) == 0);
    EXPECT_OK(status);
    return opened->model;
}

// A step of 0 is a refusal.
static stc_status plan_for_4_gpus(stc_model *model, const stc_trainer_options *options,
                                  stc_layout *out_layout) {
    const stc_batch_tensor row[] = {{STC_INPUT_IDS, STC_TYPE(STC_I32, 1, 65536), NULL, 0},
                                    {STC_TARGETS, STC_TYPE(STC_I32, 1, 65536), NULL, 0}};
    stc_trainer *trainer = NULL;
    stc_status status = stc_trainer_plan(model, (stc_batch){row, 2}, options,
                                         &(stc_cluster){"h100-80gb", .gpus = 4}, &trainer);
    *out_layout = trainer ? stc_trainer_layout(trainer) : (stc_layout){0};
    stc_trainer_destroy(trainer);
    if (stc_status_code(status) != STC_INVALID ||
        !strstr(stc_status_message(status), "with 4 GPUs"))
        return status;
    stc_status_free(status);
    return STC_OK;
}

// It compiles the model for one pair of degrees after another: for speed, to fit, and as advice.
Test(allocation, nor_while_the_planner_chooses_tp_and_cp) {
    enum { SAMPLES = 40 / GRID_STRIDE };
    setenv("HWLOC_SYNTHETIC", "pu:1", 1);
    stc_model *model = one_block_llama();
    stc_trainer_options cases[] = {{.memory_limit = 0},
                                   {.ranks = 1, .memory_limit = (int64_t)7 << 30},
                                   {.replicas = 4, .memory_limit = (int64_t)7 << 30}};
    for (stc_trainer_options *options = cases; options < cases + STC_COUNT(cases); options++) {
        options->optimizer = stc_adamw(0.01);
        options->precision.parameters = STC_BF16;
        stc_layout expected, layout;
        atomic_store(&calls, 0);
        EXPECT_OK(plan_for_4_gpus(model, options, &expected));
        cr_assert_eq(expected.tensor_parallel * expected.context_parallel,
                     options->replicas ? 0 : 4);
        for (long total = atomic_load(&calls), nth = total; nth > 0; nth -= total / SAMPLES + 1) {
            atomic_store(&calls, 0);
            atomic_store(&doomed, nth);
            stc_status status = plan_for_4_gpus(model, options, &layout);
            atomic_store(&doomed, 0);
            if (status)
                EXPECT_ERROR(status, STC_OUT_OF_MEMORY, "out of memory");
            else
                cr_assert_eq(layout.step_seconds, expected.step_seconds, "at call %ld", nth);
        }
    }
}

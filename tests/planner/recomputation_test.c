// How much the planner recomputes, and the memory that its plans then need.
#include "planner/planned.h"
#include "support/grid.h"
#include "support/tangle.h"

#include <math.h>
#include <stdio.h>

static stc_model *twelve_blocks(const char *family) {
    char config[256];
    snprintf(config, sizeof config,
             "{\"model_type\": \"%s\", \"num_hidden_layers\": 12, \"hidden_size\": 384, "
             "\"num_attention_heads\": 6, \"num_key_value_heads\": 6, \"head_dim\": 64, "
             "\"intermediate_size\": 1024, \"vocab_size\": 256}",
             family);
    return configured_model(config);
}

static double activations(stc_model *model, stc_trainer_options options, stc_recompute recompute,
                          int rank) {
    options.recompute = recompute;
    options.threads = 1;
    const stc_batch_tensor *language = language_batch(8, 256).tensors;
    stc_batch batch = {
        (stc_batch_tensor[]){language[0], language[1], {"lengths", STC_TYPE(STC_I32, 8), NULL, 0}},
        3};
    return (double)stc_trainer_memory(planned(model, batch, options, NULL), rank).activation_bytes;
}

Test(recomputation, on_one_rank_layers_save_three_quarters_and_selective_three_tenths) {
    static const char *const families[] = {"gpt2", "llama", "qwen2", "qwen3", "bert"};
    stc_trainer_options options = {.ranks = 1};
    for (int family = 0; family < STC_COUNT(families); family = grid_next(family)) {
        stc_model *model = twelve_blocks(families[family]);
        double all = activations(model, options, STC_RECOMPUTE_NEVER, 0);
        cr_expect_leq(activations(model, options, STC_RECOMPUTE_ALWAYS, 0), all / 4);
        cr_expect_leq(activations(model, options, STC_RECOMPUTE_EXCEPT_LAST, 0), all / 4);
        cr_expect_leq(activations(model, options, STC_RECOMPUTE_SELECTIVE, 0), 0.7 * all, "%s",
                      families[family]);
    }
}

Test(recomputation, it_halves_every_ranks_activations_under_every_schedule_and_sharding) {
    stc_model *model = twelve_blocks("llama");
    for (int variant = 0; variant < 2 * SCHEDULERS; variant = grid_next(variant)) {
        stc_trainer_options options = {.ranks = 1 + variant % 2,
                                       .scheduler = scheduler_number(variant % SCHEDULERS),
                                       .replicas = 1 + variant / 2 % 2,
                                       .sharding.strategy = STC_SHARD_NONE + variant % 3};
        options.micro_batch_rows = 2;
        stc_recompute mode = variant / 3 % 2 ? STC_RECOMPUTE_ALWAYS : STC_RECOMPUTE_EXCEPT_LAST;
        for (int rank = 0; rank < options.ranks * options.replicas; rank += options.replicas)
            cr_expect_leq(activations(model, options, mode, rank),
                          activations(model, options, STC_RECOMPUTE_NEVER, rank) / 2,
                          "variant %d, rank %d", variant, rank);
    }
}

Test(recomputation, it_saves_under_fsdp_where_a_tied_embedding_outweighs_the_activations) {
    stc_model *model = configured_model("{\"model_type\": \"gpt2\"}");
    stc_trainer_options options = {.replicas = 4,
                                   .micro_batch_rows = 1,
                                   .sharding.strategy = STC_SHARD_FULL,
                                   .precision.parameters = STC_BF16};
    int64_t bytes[2];
    for (int i = 0; i < 2; i++) {
        options.recompute = i ? STC_RECOMPUTE_ALWAYS : STC_RECOMPUTE_NEVER;
        bytes[i] = worst_bytes(planned(model, language_batch(12, 256), options,
                                       &(stc_cluster){"h100-80gb", .gpus = 4}));
    }
    cr_assert_lt(bytes[1], bytes[0] - (32 << 20));
}

// Four blocks so narrow that what a recomputation works in weighs as much as what it frees.
static stc_model *narrow_model(tangle *dice) {
    static const char *const configs[] = {
        "{\"model_type\": \"gpt2\", \"n_layer\": 4, \"n_embd\": 32, \"n_head\": 4, "
        "\"vocab_size\": 2048}",
        "{\"model_type\": \"llama\", \"num_hidden_layers\": 4, \"hidden_size\": 64, "
        "\"intermediate_size\": 176, \"num_attention_heads\": 4, \"num_key_value_heads\": 2, "
        "\"vocab_size\": 260}"};
    stc_language_model_options options = {.lora_rank = !tangle_draw(dice, 3)};
    return configured_model_with(configs[tangle_draw(dice, 2)], &options);
}

static stc_trainer_options draw_layout(tangle *dice) {
    static const unsigned offloads[] = {0, STC_OFFLOAD_ACTIVATIONS,
                                        STC_OFFLOAD_ACTIVATIONS | STC_OFFLOAD_OPTIMIZER |
                                            STC_OFFLOAD_PARAMETERS};
    stc_trainer_options options = {.micro_batch_rows = 1, .recompute = STC_RECOMPUTE_NEVER};
    options.ranks = 1 + tangle_draw(dice, 4);
    options.replicas = 1 + tangle_draw(dice, 2);
    options.scheduler = scheduler_number(tangle_draw(dice, SCHEDULERS));
    options.offload = offloads[tangle_draw(dice, 3)];
    options.sharding.strategy = options.offload & STC_OFFLOAD_PARAMETERS
                                    ? STC_SHARD_FULL
                                    : STC_SHARD_NONE + tangle_draw(dice, 3);
    options.precision.parameters = tangle_draw(dice, 2) ? STC_F32 : STC_BF16;
    return options;
}

// Without the programs, which are on the device of a CPU.
static int64_t tensor_bytes(const stc_trainer *trainer, int rank) {
    stc_rank_memory memory = stc_trainer_memory(trainer, rank);
    return memory.weight_bytes + memory.gradient_bytes + memory.optimizer_bytes +
           memory.pack_bytes + memory.activation_bytes + memory.workspace_bytes;
}

Test(recomputation, no_mode_holds_more_than_never_under_random_layouts) {
    static const stc_recompute modes[] = {STC_RECOMPUTE_ALWAYS, STC_RECOMPUTE_EXCEPT_LAST,
                                          STC_RECOMPUTE_SELECTIVE};
    int cases = 0, savings = 0;
    for (int seed = 0; seed < 96; seed = grid_next(seed)) {
        tangle dice = {.seed = (uint64_t)seed};
        stc_model *model = narrow_model(&dice);
        stc_trainer_options options = draw_layout(&dice);
        int world = options.ranks * options.replicas;
        int rounds = tangle_draw(&dice, 2) ? 2 * options.ranks : 1;
        stc_batch batch = language_batch((int64_t)rounds * options.replicas, 32);
        const stc_cluster *cluster = seed % 2 ? &(stc_cluster){"h100-80gb", .gpus = world} : NULL;
        options.threads = !cluster;
        stc_trainer *plain = planned(model, batch, options, cluster);
        options.layers_per_stage = stc_trainer_layout(plain).layers_per_stage;
        options.stage_count = stc_trainer_layout(plain).stages;
        for (int i = 0; i < STC_COUNT(modes); i++, cases++) {
            options.recompute = modes[i];
            stc_trainer *trainer = planned(model, batch, options, cluster);
            int64_t fullest = 0, fullest_plain = 0, more = 0;
            for (int rank = 0; rank < world; rank++) {
                int64_t own = tensor_bytes(trainer, rank), without = tensor_bytes(plain, rank);
                cr_expect(own <= without || modes[i] == STC_RECOMPUTE_SELECTIVE,
                          "seed %d, %s, rank %d", seed, stc_recompute_name(modes[i]), rank);
                fullest = own > fullest ? own : fullest;
                fullest_plain = without > fullest_plain ? without : fullest_plain;
                more += own - without;
            }
            cr_expect(fullest <= fullest_plain && more <= 0, "seed %d, %s", seed,
                      stc_recompute_name(modes[i]));
            savings += more < 0;
        }
    }
    cr_assert_gt(savings, cases * 2 / 3);
}

static int layers_again(stc_layout layout, int stage) {
    return layout.recomputation[stage].in_backward + layout.recomputation[stage].before_backward;
}

static const stc_cluster one_gpu = {.gpu = "h100-80gb"};

Test(recomputation, left_open_it_is_a_layer_then_selective_and_then_as_few_layers_as_fit) {
    stc_model *model = twelve_blocks("llama");
    stc_batch batch = language_batch(8, 1024);
    stc_trainer_options options = {.micro_batch_rows = 8};
    stc_trainer *trainer = planned(model, batch, options, &one_gpu);
    cr_assert(stc_trainer_layout(trainer).recompute == STC_RECOMPUTE_NEVER);
    int64_t block = stc_trainer_memory(trainer, 0).activation_bytes / 12;

    options.memory_limit = worst_bytes(trainer) - 1;
    stc_layout layout = stc_trainer_layout(planned(model, batch, options, &one_gpu));
    cr_assert(!layout.selective && layers_again(layout, 0) <= 2); // the first is the embedding

    options.recompute = STC_RECOMPUTE_SELECTIVE;
    options.memory_limit = worst_bytes(planned(model, batch, options, &one_gpu));
    options.recompute = STC_RECOMPUTE_AUTO;
    layout = stc_trainer_layout(planned(model, batch, options, &one_gpu));
    cr_assert(layout.recompute == STC_RECOMPUTE_SELECTIVE && !layers_again(layout, 0));

    options.memory_limit--;
    for (int turn = 0, before = 0; turn < 5; turn++, options.memory_limit -= block) {
        trainer = planned(model, batch, options, &one_gpu);
        layout = stc_trainer_layout(trainer);
        cr_assert(layout.recompute == STC_RECOMPUTE_EXCEPT_LAST);
        cr_assert_gt(layers_again(layout, 0), before);
        cr_assert(worst_bytes(trainer) <= options.memory_limit &&
                      worst_bytes(trainer) > options.memory_limit - block,
                  "turn %d leaves a block's worth unused", turn);
        before = layers_again(layout, 0);
    }
}

// A tighter limit's plan fits the looser one too. The search is local, and so may miss a little.
Test(recomputation, left_open_a_tighter_limit_never_gives_a_clearly_faster_plan) {
    enum { LIMITS = 12 };
    stc_model *model = twelve_blocks("llama");
    stc_batch batch = language_batch(32, 256);
    for (int variant = 0; variant < 3; variant = grid_next(variant)) {
        stc_trainer_options options = {.ranks = 1 << variant,
                                       .micro_batch_rows = 4,
                                       .precision.parameters = STC_BF16,
                                       .recompute = STC_RECOMPUTE_ALWAYS};
        stc_cluster cluster = {"h100-80gb", .gpus = options.ranks};
        int64_t least = worst_bytes(planned(model, batch, options, &cluster));
        options.recompute = STC_RECOMPUTE_AUTO;
        int64_t most = worst_bytes(planned(model, batch, options, &cluster));
        double fastest = INFINITY;
        for (int i = 0; i < LIMITS; i++) {
            options.memory_limit = least + (most - least) * i / LIMITS;
            double seconds =
                stc_trainer_layout(planned(model, batch, options, &cluster)).step_seconds;
            cr_expect_leq(seconds, 1.08 * fastest, "%d ranks, limit %d", options.ranks, i);
            fastest = fmin(fastest, seconds);
        }
    }
}

Test(recomputation, a_stage_that_has_room_recomputes_no_layer) {
    stc_model *model = twelve_blocks("llama");
    stc_batch batch = language_batch(32, 1024);
    stc_cluster cluster = {"h100-80gb", .gpus = 4};
    stc_trainer_options options = {.micro_batch_rows = 4,
                                   .layers_per_stage = (int[]){7, 6, 6, 7},
                                   .stage_count = 4,
                                   .scheduler = stc_scheduler_find("1f1b")};
    options.memory_limit = worst_bytes(planned(model, batch, options, &cluster)) / 2;
    stc_layout layout = stc_trainer_layout(planned(model, batch, options, &cluster));
    cr_assert(layers_again(layout, 0) > 0 && layers_again(layout, 3) == 0);
}

// In so narrow a model, selective recomputation on top of that of layers holds more, and not less.
Test(recomputation, left_open_it_fits_wherever_that_of_all_layers_does) {
    stc_model *model = configured_model_with(
        "{\"model_type\": \"gpt2\", \"n_layer\": 6, \"n_embd\": 32, \"n_head\": 4, "
        "\"vocab_size\": 260}",
        &(stc_language_model_options){.lora_rank = 4, .quantize = STC_STORAGE_NF4});
    stc_batch batch = language_batch(13, 32);
    for (int variant = 0; variant < 2 * SCHEDULERS; variant = grid_next(variant)) {
        stc_trainer_options options = {.ranks = 3,
                                       .threads = 1,
                                       .micro_batch_rows = 2,
                                       .scheduler = scheduler_number(variant % SCHEDULERS),
                                       .offload = variant / SCHEDULERS * STC_OFFLOAD_ACTIVATIONS,
                                       .recompute = STC_RECOMPUTE_EXCEPT_LAST};
        options.memory_limit = worst_bytes(planned(model, batch, options, NULL));
        options.recompute = STC_RECOMPUTE_AUTO;
        cr_expect_leq(worst_bytes(planned(model, batch, options, NULL)), options.memory_limit);
    }
}

Test(recomputation, offloading_costs_no_time_where_each_backward_follows_its_forward) {
    stc_model *model = twelve_blocks("llama");
    for (int gpipe = 0; gpipe < 2; gpipe++) {
        stc_trainer_options options = {.micro_batch_rows = 2,
                                       .scheduler = stc_scheduler_find(gpipe ? "gpipe" : "1f1b")};
        double seconds[2];
        for (int offloads = 0; offloads < 2; offloads++) {
            options.offload = offloads ? STC_OFFLOAD_ACTIVATIONS : 0;
            seconds[offloads] =
                stc_trainer_layout(planned(model, language_batch(8, 1024), options, &one_gpu))
                    .step_seconds;
        }
        cr_expect(gpipe ? seconds[1] > seconds[0] : seconds[1] == seconds[0]);
    }
}

static const char llama_3_8b[] =
    "{\"model_type\": \"llama\", \"num_hidden_layers\": 32, \"hidden_size\": 4096, "
    "\"intermediate_size\": 14336, \"num_attention_heads\": 32, \"num_key_value_heads\": 8, "
    "\"vocab_size\": 128256, \"max_position_embeddings\": 131072, \"torch_dtype\": \"bfloat16\"}";

static void expect_fit(const char *config, int64_t rows, int64_t length, stc_cluster cluster) {
    stc_trainer_options options = {.precision.parameters = STC_BF16};
    stc_layout layout = stc_trainer_layout(
        planned(configured_model(config), language_batch(rows, length), options, &cluster));
    cr_assert_eq(layout.recompute, STC_RECOMPUTE_EXCEPT_LAST);
}

Test(recomputation, llama_3_8b_with_rows_of_131072_fits_eight_h100s, .disabled = RACE_STRIDE > 1) {
    expect_fit(llama_3_8b, 8, 131072, (stc_cluster){"h100-80gb", .gpus = 8});
}

Test(recomputation, qwen_2_5_half_a_billion_with_rows_of_32768_fits_one_rtx_4090) {
    expect_fit("{\"model_type\": \"qwen2\", \"num_hidden_layers\": 24, \"hidden_size\": 896, "
               "\"intermediate_size\": 4864, \"num_attention_heads\": 14, "
               "\"num_key_value_heads\": 2, \"vocab_size\": 151936, \"tie_word_embeddings\": true}",
               8, 32768, (stc_cluster){.gpu = "rtx4090-24gb"});
}

Test(recomputation, llama_3_8b_with_lora_and_rows_of_2048_fits_18_gib_and_with_nf4_8) {
    for (int nf4 = 0; nf4 < 2; nf4++) {
        stc_language_model_options lora = {
            .lora_rank = 16, .quantize = nf4 ? STC_STORAGE_NF4 : STC_STORAGE_DECLARED};
        stc_trainer_options options = {.precision.parameters = STC_BF16,
                                       .recompute = STC_RECOMPUTE_ALWAYS,
                                       .memory_limit = (int64_t)(nf4 ? 8 : 18) << 30};
        stc_rank_memory memory =
            stc_trainer_memory(planned(configured_model_with(llama_3_8b, &lora),
                                       language_batch(16, 2048), options, &one_gpu),
                               0);
        cr_expect_leq(memory.planned_bytes, options.memory_limit);
        cr_expect_leq(memory.activation_bytes + memory.workspace_bytes, 3L << 29);
    }
}

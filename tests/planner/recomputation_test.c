// How much the planner recomputes, and the memory that its plans then need.
#include "planner/planned.h"
#include "support/grid.h"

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

static int layers_again(stc_layout layout, int stage) {
    return layout.recomputation[stage].in_backward + layout.recomputation[stage].before_backward;
}

static const stc_cluster one_gpu = {.gpu = "h100-80gb"};

Test(recomputation, left_open_it_is_selective_first_and_then_as_few_layers_as_fit) {
    stc_model *model = twelve_blocks("llama");
    stc_batch batch = language_batch(8, 1024);
    stc_trainer_options options = {.micro_batch_rows = 8};
    stc_trainer *trainer = planned(model, batch, options, &one_gpu);
    cr_assert(stc_trainer_layout(trainer).recompute == STC_RECOMPUTE_NEVER);
    int64_t block = stc_trainer_memory(trainer, 0).activation_bytes / 12;

    options.memory_limit = worst_bytes(trainer) - 1;
    trainer = planned(model, batch, options, &one_gpu);
    stc_layout layout = stc_trainer_layout(trainer);
    cr_assert(layout.recompute == STC_RECOMPUTE_SELECTIVE && !layers_again(layout, 0));

    options.memory_limit = worst_bytes(trainer) - 1;
    for (int turn = 0, before = 0; turn < 5; turn++, options.memory_limit -= block) {
        trainer = planned(model, batch, options, &one_gpu);
        layout = stc_trainer_layout(trainer);
        cr_assert(layout.recompute == STC_RECOMPUTE_EXCEPT_LAST && layout.selective);
        cr_assert_gt(layers_again(layout, 0), before);
        cr_assert(worst_bytes(trainer) <= options.memory_limit &&
                      worst_bytes(trainer) > options.memory_limit - block,
                  "turn %d leaves a block's worth unused", turn);
        before = layers_again(layout, 0);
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

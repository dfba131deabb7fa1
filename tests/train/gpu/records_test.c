// Rows of uneven length that lie end to end in their micro-batches, in bf16.
#include "train/gpu/run.h"

#include "models/small.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

SCRATCH_SUITE(gpu_records);

#define SHAPE                                                                                      \
    "\"hidden_size\": 16, \"n_embd\": 16, \"num_hidden_layers\": 1, \"n_layer\": 1, "              \
    "\"head_dim\": 8"

enum { ROWS = 6, POSITIONS = 40, BATCHES = 3 };

// One as the statistics say, one with a long row and too many tokens, and one with few.
static stc_batch batch_number(int number) {
    static const int32_t lengths[BATCHES][ROWS] = {
        {9, 1, 7, 4, 5, 8}, {19, POSITIONS, 14, 22, 17, 25}, {1, 1, 2, 1, 3, 1}};
    return ragged_batch(ROWS, lengths[number], POSITIONS);
}

static stc_trainer *trainer_for(const stc_language_model *model, stc_trainer_options options) {
    options.precision.parameters = STC_BF16;
    options.row_lengths = STC_LENGTHS;
    options.padding_free = true;
    options.row_statistics = (stc_row_statistics){.mean_length = 6, .length_deviation = 3};
    return small_trainer(model, batch_number(0), options);
}

// `reason` is NULL for cuDNN.
static void expect_as_on_the_cpu(int family, const char *changes, stc_trainer_options options,
                                 const char *reason) {
    standin_reset((standin_options){.cudnn = true});
    setenv("STAGECOACH_CUDNN", "1", 1);
    stc_language_model model;
    EXPECT_OK(open_small(families[family], changes, NULL, &model));
    options.optimizer = stc_sgd(1e-30); // so that both keep the same weights
    stc_trainer *cpu = trainer_for(&model, options);
    options.device = STC_CUDA;
    stc_trainer *gpu = trainer_for(&model, options);
    const char *given = stc_trainer_layout(gpu).attention_reason;
    cr_expect(reason ? given && strstr(given, reason) : !given, "%s", given ? given : "cuDNN");

    standin_counts before = standin_count();
    for (int i = 0; i < BATCHES; i++) {
        stc_result expected, actual;
        EXPECT_OK(stc_trainer_backward(cpu, batch_number(i), &expected));
        EXPECT_OK(stc_trainer_backward(gpu, batch_number(i), &actual));
        cr_expect_lt(fabs(actual.loss / expected.loss - 1), 0x1p-8, "%s, %d", model.family, i);
        cr_expect_lt(distance_of_gradients(gpu, cpu), 0x1p-6, "%s, %d", model.family, i);
        EXPECT_OK(stc_trainer_update(cpu, NULL));
        EXPECT_OK(stc_trainer_update(gpu, NULL));
    }
    cr_expect_eq(standin_count().kernel_loads, before.kernel_loads);
    cr_expect_eq(standin_count().captures, before.captures);
    cr_expect_leq(standin_count().graphs, planned_graphs(gpu));
    cr_expect_eq(standin_count().fused_attentions > 0, !reason || strstr(reason, "forward"));
    stc_trainer_destroy(cpu);
    stc_trainer_destroy(gpu);
    stc_language_model_close(&model);
}

static stc_trainer_options in_threes(bool balanced) {
    return (stc_trainer_options){.micro_batch_rows = 3, .balance_micro_batches = balanced};
}

Test(gpu_records, each_family_agrees_with_the_cpu_and_finds_its_graphs_ready) {
    for (int family = 0; family < FAMILY_COUNT; family++)
        expect_as_on_the_cpu(family, SHAPE, in_threes(family % 2), "only the forward of documents");
}

Test(gpu_records, so_does_each_with_dropout) {
    for (int family = 0; family < FAMILY_COUNT; family++)
        expect_as_on_the_cpu(family, SHAPE ", " WITH_DROPOUT, in_threes(family % 2 == 0),
                             "cuDNN is not given dropout");
}

Test(gpu_records, one_causal_record_in_each_micro_batch_is_all_on_cudnn) {
    expect_as_on_the_cpu(1, SHAPE, (stc_trainer_options){.micro_batch_rows = 1}, NULL);
}

Test(gpu_records, no_layout_changes_a_bit_or_captures_during_a_step) {
    stc_language_model model;
    EXPECT_OK(open_small("llama", SHAPE, NULL, &model));
    stc_tensor weights[2];
    for (int parted = 0; parted < 2; parted++) {
        standin_reset((standin_options){.cudnn = true});
        stc_trainer_options options = in_threes(true);
        options.device = STC_CUDA;
        options.sharding.exact = true;
        options.ranks = options.replicas = 1 + parted;
        options.recompute = parted ? STC_RECOMPUTE_ALWAYS : STC_RECOMPUTE_NEVER;
        options.usual_row_length = parted ? 16 : 0;
        stc_trainer *trainer = trainer_for(&model, options);
        standin_counts before = standin_count();
        for (int i = 0; i < BATCHES; i++)
            EXPECT_OK(stc_trainer_step(trainer, batch_number(i), NULL));
        cr_expect_eq(standin_count().kernel_loads, before.kernel_loads);
        cr_expect_eq(standin_count().captures, before.captures);
        cr_expect_leq(standin_count().graphs, planned_graphs(trainer));
        weights[parted] = trainer_weights(trainer, 0);
        stc_trainer_destroy(trainer);
    }
    expect_close(&weights[1], &weights[0], 0, "the embedding");
    stc_language_model_close(&model);
}

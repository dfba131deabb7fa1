// A profile sees what the ops' costs hide.
#include "planner/planned.h"

#include <stdlib.h>

// The last layer takes as long as the five others, and claims to be the cheapest.
static const synthetic_layer liars[] = {{2e6, 0.004}, {2e6, 0.004}, {2e6, 0.004},
                                        {2e6, 0.004}, {2e6, 0.004}, {1e6, 0.02}};

static stc_tensor train(stc_balance_kind balance, int *out_last_stage) {
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    stc_trainer_options options = {.ranks = 2,
                                   .balance = balance,
                                   .scheduler = stc_scheduler_find("1f1b"),
                                   .optimizer = stc_adamw(0.01)};
    stc_trainer *trainer = NULL;
    EXPECT_OK(
        stc_trainer_create(synthetic_model(liars, STC_COUNT(liars)), batch, &options, &trainer));
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    *out_last_stage = stc_trainer_layout(trainer).layers_per_stage[1];
    stc_tensor weights = trainer_state(trainer, STC_FIRST_MOMENT, 0);
    stc_trainer_destroy(trainer);
    return weights;
}

Test(profile, it_moves_the_cut_toward_a_layer_that_is_slower_than_it_claims_and_changes_no_bit) {
    setenv("HWLOC_SYNTHETIC", "core:2 pu:1", 1);
    int by_cost = 0, by_profile = 0;
    stc_tensor expected = train(STC_BALANCE_COST, &by_cost);
    stc_tensor actual = train(STC_BALANCE_PROFILE, &by_profile);
    cr_assert_lt(by_profile, by_cost);
    expect_close(&actual, &expected, 0, "the first moment");
}

Test(profile, it_runs_the_real_layers_of_a_ragged_batch_with_no_data) {
    stc_model *model = configured_model("{\"model_type\": \"llama\", \"num_hidden_layers\": 2, "
                                        "\"hidden_size\": 16, \"intermediate_size\": 24, "
                                        "\"num_attention_heads\": 2, \"vocab_size\": 32}");
    stc_batch plain = language_batch(4, 16);
    stc_batch_tensor tensors[] = {
        plain.tensors[0], plain.tensors[1], {STC_LENGTHS, STC_TYPE(STC_I32, 4), NULL, 0}};
    stc_trainer_options options = {.ranks = 2, .row_lengths = STC_LENGTHS};
    stc_batch batch = {tensors, 3};
    double guessed = stc_trainer_layout(planned(model, batch, options, NULL)).step_seconds;
    options.balance = STC_BALANCE_PROFILE;
    double measured = stc_trainer_layout(planned(model, batch, options, NULL)).step_seconds;
    cr_assert(measured > 0 && measured != guessed);

    stc_trainer *trainer = NULL;
    EXPECT_ERROR(try_plan(model, batch, options, &(stc_cluster){.gpu = "h100-80gb"}, &trainer),
                 STC_INVALID, "a profile needs the real device");
}

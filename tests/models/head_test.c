// Training with a head whose logits are too large to keep.
#include "models/small.h"

#include "device/cpu/cpu.h"
#include "device/meta.h"
#include "model/compiled_model.h"
#include "ops/loss/linear_cross_entropy.h"
#include "support/grid.h"
#include "support/samples.h"

SCRATCH_SUITE(large_head);

// Two rows of TOKENS have more than can be kept in f32, and two of half that length have less.
enum { CLASSES = 22000, TOKENS = 200 };
#define WIDE "\"vocab_size\": 22000, \"num_hidden_layers\": 1"

// ---- Against the plain model ----

typedef enum use { SUMMED, WEIGHED, SUMMED_AND_WEIGHED, CHECKPOINTED, USES } use;
enum { TABLE, WEIGHT, BIAS };

static void embed(net_context *c, stc_tuple *tuple) {
    *tuple = (stc_tuple){1, {stc_embedding(c->graph, net_use(c, TABLE), net_input(c, "tokens"))}};
}

// When it is only summed, the layer has nothing to do in F.
static void score(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    use how = (use)c->argument;
    if (how == CHECKPOINTED)
        stc_checkpoint_begin(g);
    stc_value x = how == SUMMED ? tuple->values[0] : stc_tanh(g, tuple->values[0]);
    stc_value losses = stc_linear_cross_entropy(g, x, net_use(c, WEIGHT), net_use(c, BIAS),
                                                net_input(c, "targets"), 0);
    if (how != WEIGHED)
        net_loss(c, "sum", stc_sum(g, losses), STC_PER_TARGET, "targets");
    if (how == WEIGHED || how == SUMMED_AND_WEIGHED)
        net_loss(c, "squares", stc_sum(g, stc_multiply(g, losses, losses)), STC_PER_ELEMENT,
                 "targets");
    if (how == CHECKPOINTED)
        stc_checkpoint_end(g);
    tuple->count = 0;
}

static net *head_net(use how) {
    net *n = net_create(STC_F32);
    net_add_parameter(n, VOCABULARY, 2);
    net_add_parameter(n, 4L * CLASSES, 2);
    net_add_parameter(n, 0, 4L * CLASSES);
    net_add_layer(n, embed, 0);
    net_add_layer(n, score, (int)how);
    return n;
}

// Few tokens have a target, and none in the second micro-batch of two rows.
static stc_batch sparse_batch(void) {
    enum { ROWS = 5, LENGTH = TOKENS / 4 };
    stc_batch batch = token_batch(ROWS, LENGTH, 1);
    const stc_batch_tensor *targets = &batch.tensors[1];
    for (int i = 0; i < ROWS * LENGTH; i++)
        if (i % 31 || i / LENGTH / 2 == 1)
            stc_tensor_set(&(stc_tensor){targets->type, (void *)targets->data}, i, STC_IGNORE);
    return batch;
}

Test(large_head, however_its_losses_are_used_it_learns_as_the_plain_model_does) {
    stc_batch batch = sparse_batch();
    for (int variant = 0; variant < USES + 2; variant = grid_next(variant)) {
        net *n = head_net((use)(variant % USES));
        n->options[WEIGHT].frozen = variant >= USES;
        n->options[BIAS].frozen = variant == USES;
        stc_trainer_options options = {.micro_batch_rows = 2, .ranks = 2, .threads = 1};
        options.scheduler = scheduler_number(variant % 2 ? 0 : 2);
        if (variant % 3 == 0) {
            options.replicas = 2;
            options.sharding.strategy = STC_SHARD_FULL;
        }
        expect_equals_plain(n, &batch, 1, options);
    }
}

Test(large_head, lora_on_its_weight_is_refused_even_where_that_is_read_in_its_16_bits) {
    stc_model *model = NULL;
    EXPECT_OK(net_model(head_net(SUMMED), &model));
    stc_parameter weight = {WEIGHT + 1};
    stc_model_add_lora(model, weight, (stc_lora_options){.rank = 1});
    stc_model_set_storage(model, weight, STC_STORAGE_BF16);
    stc_trainer *trainer = NULL;
    stc_trainer_options options = {.optimizer = stc_sgd(0.1)};
    EXPECT_ERROR(stc_trainer_create(model, sparse_batch(), &options, &trainer), STC_INVALID,
                 "linear_cross_entropy, which would miss its LoRA");
    stc_model_destroy(model);
}

// ---- The same bits ----

static stc_status generate_inputs_last_first(stc_schedule *schedule, int ranks, int micro_batches) {
    for (stc_action_kind kind = STC_FORWARD; kind <= STC_WEIGHT_GRADIENT; kind++)
        for (int i = 0; i < ranks * micro_batches; i++) {
            int m = i % micro_batches;
            stc_schedule_append(
                schedule, (stc_action){i / micro_batches, kind,
                                       kind == STC_INPUT_GRADIENT ? micro_batches - 1 - m : m});
        }
    return STC_OK;
}

Test(large_head, a_schedule_whose_i_and_w_differ_in_order_does_not_claim_the_same_bits) {
    const stc_scheduler scheduler = {.name = "crossed", .generate = generate_inputs_last_first};
    for (int rows = 1; rows <= 2; rows++) { // one row's logits are kept
        stc_trainer_options options = {
            .micro_batch_rows = rows, .ranks = 2, .scheduler = &scheduler};
        stc_trainer *trainer = net_trainer(head_net(SUMMED), sparse_batch(), options);
        cr_assert_eq(stc_trainer_layout(trainer).same_bits, rows == 1);
        stc_trainer_destroy(trainer);
    }
}

typedef struct ending {
    stc_result result;
    stc_tensor weights[NET_PARAMETERS];
} ending;

static const ending *train(const stc_language_model *model, stc_batch batch,
                           stc_trainer_options options) {
    options.micro_batch_rows = 2;
    options.row_lengths = STC_LENGTHS;
    ending *end = lasting(sizeof *end);
    stc_trainer *trainer = small_trainer(model, batch, options);
    stc_result before;
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &before));
    EXPECT_OK(stc_trainer_step(trainer, batch, &end->result));
    cr_assert_eq(end->result.loss, before.loss);
    for (int i = 0; i < stc_model_parameter_count(model->model); i++)
        end->weights[i] = trainer_weights(trainer, i);
    stc_trainer_destroy(trainer);
    return end;
}

static void expect_same_ending(const stc_language_model *model, const ending *actual,
                               const ending *expected) {
    cr_assert_eq(actual->result.loss, expected->result.loss);
    for (int i = 0; i < stc_model_parameter_count(model->model); i++)
        expect_close(&actual->weights[i], &expected->weights[i], 0,
                     stc_model_parameter(model->model, (stc_parameter){i + 1})->name);
}

// The short micro-batches keep their logits. The first long one has two chunks of targets.
static stc_batch short_and_long(void) {
    return ragged_batch(9, (int32_t[]){9, 4, TOKENS, TOKENS, 7, 20, TOKENS, 3, 5}, TOKENS);
}

Test(large_head, short_and_long_micro_batches_add_up_in_one_order_under_every_schedule) {
    stc_batch batch = short_and_long();
    for (int bert = 0; bert < 2; bert++) {
        stc_language_model model;
        EXPECT_OK(open_small(bert ? "bert" : "llama", WIDE, NULL, &model));
        const ending *expected = train(&model, batch, (stc_trainer_options){0});
        for (int variant = 0; variant < SCHEDULERS; variant = grid_next(variant)) {
            stc_trainer_options options = {.ranks = 2,
                                           .threads = 1 + variant % 2,
                                           .scheduler = scheduler_number(variant),
                                           .recompute = STC_RECOMPUTE_NEVER + (variant + bert) % 4};
            options.offload = variant == 2 + bert ? STC_OFFLOAD_ACTIVATIONS : 0;
            expect_same_ending(&model, train(&model, batch, options), expected);
        }
        stc_language_model_close(&model);
    }
}

Test(large_head, exact_replicas_in_f16_skip_a_step_that_overflows_and_then_agree) {
    stc_language_model model;
    EXPECT_OK(open_small("gpt2", WIDE ", \"vocab_size\": 44000", NULL, &model));
    stc_batch batch = ragged_batch(6, (int32_t[]){9, 4, TOKENS, 2, 7, 20}, TOKENS);
    stc_trainer_options options = {.precision = {STC_F16, .loss_scale = 0x1p30}};
    cr_assert(train(&model, batch, options)->result.overflowed);
    options.precision.loss_scale = 256;
    options.sharding.exact = true;
    const ending *expected = train(&model, batch, options);
    cr_assert(!expected->result.overflowed);
    options.replicas = options.ranks = 2;
    options.scheduler = scheduler_number(2);
    options.sharding.strategy = STC_SHARD_FULL;
    expect_same_ending(&model, train(&model, batch, options), expected);
    stc_language_model_close(&model);
}

// ---- What it compiles to ----

static stc_compiled_model *compile(const stc_language_model *model, const stc_backend *backend,
                                   stc_dtype precision, int64_t rows) {
    stc_batch batch = ragged_batch(1, (int32_t[]){TOKENS}, TOKENS);
    stc_compiled_model_options options = {.partitioning = STC_UNPARTITIONED,
                                          .model = model->model,
                                          .backend = backend,
                                          .precision.parameters = precision};
    stc_compiled_model *compiled = NULL;
    EXPECT_OK(stc_model_compile(
        &options, &(stc_compiled_model_key){.mode = STC_TRAIN, .batch = batch, .rows = rows},
        &compiled));
    return compiled;
}

static const stc_executable *head_of(const stc_compiled_model *compiled) {
    return &compiled->executables[compiled->signature.layer_count - 1];
}

static int count_matmuls(const stc_executable *head, stc_phase phase) {
    int count = 0;
    for (int s = head->start[phase]; s < head->start[phase + 1]; s++) {
        stc_launch launch;
        stc_step_launch(head->graph, &head->steps[s], &launch);
        if (stc_op_is_head(launch.op)) {
            stc_head_call call = stc_head_call_of(launch.op, &launch.call);
            count += (call.losses != NULL) + (call.dx != NULL) + (call.dweight != NULL);
        }
    }
    return count;
}

Test(large_head, every_family_computes_its_logits_once_and_counts_the_same_flops_a_token) {
    for (int family = 0; family < FAMILY_COUNT; family++) {
        stc_language_model model;
        EXPECT_OK(open_small(families[family], WIDE, NULL, &model));
        stc_compiled_model *kept = compile(&model, &stc_cpu_backend, STC_F32, 1);
        stc_compiled_model *chunked = compile(&model, &stc_cpu_backend, STC_F32, 2);
        for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++) {
            cr_assert_eq(count_matmuls(head_of(kept), phase), 1);
            cr_assert_eq(count_matmuls(head_of(chunked), phase), phase == STC_PHASE_INPUT ? 3 : 0);
        }
        cr_assert_eq(chunked->flops.matmuls, 2 * kept->flops.matmuls);
        cr_assert_gt(kept->flops.matmuls, 6.0 * TOKENS * CLASSES * SMALL_WIDTH);
        stc_compiled_model_destroy(kept);
        stc_compiled_model_destroy(chunked);
        stc_language_model_close(&model);
    }
}

Test(large_head, its_memory_is_a_small_part_of_the_logits_on_either_device) {
    enum { ROWS = 1000 };
    stc_language_model model;
    EXPECT_OK(open_small("gpt2", WIDE, NULL, &model));
    for (int variant = 0; variant < 4; variant++) {
        stc_dtype precision = variant % 2 ? STC_BF16 : STC_F32;
        stc_compiled_model *compiled =
            compile(&model, variant / 2 ? &stc_meta_backend : &stc_cpu_backend, precision, ROWS);
        const stc_executable *head = head_of(compiled);
        int64_t bytes = stc_workspace_bytes(head->workspace, 1);
        for (int block = 0; block < STC_FIRST_VALUE_ARGUMENT; block++)
            bytes += head->arguments[block].bytes;
        cr_assert_lt(bytes, stc_type_bytes(STC_TYPE(precision, ROWS, TOKENS, CLASSES)) / 20);
        stc_compiled_model_destroy(compiled);
    }
    stc_language_model_close(&model);
}

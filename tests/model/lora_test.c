// LoRA on a user's own layers, against the same layers on the merged weights.
#include "io/scratch.h"
#include "support/expect.h"

#include <math.h>
#include <string.h>

SCRATCH_SUITE(lora);

enum { ROWS = 4, IN = 5, OUT = 27, RANK = 3 };

typedef enum use { LINEAR, MATMUL, LINEAR_ADD, MATMUL_ADD, LOOKED_UP, PASSED_ON } use;

typedef struct layer {
    stc_parameter weight, bias;
    use use;
} layer;

static bool is_in_out(use how) {
    return how == MATMUL || how == MATMUL_ADD;
}

static void forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const layer *l = data;
    stc_value x = stc_batch_input(g, "x"), y = stc_batch_input(g, "y");
    stc_value weight = stc_use(g, l->weight), bias = stc_use(g, l->bias);
    stc_value h = l->use == LINEAR_ADD   ? stc_linear_add(g, x, weight, bias, y)
                  : l->use == MATMUL_ADD ? stc_matmul_add(g, x, weight, bias, y)
                  : l->use == MATMUL     ? stc_matmul(g, x, weight, bias)
                                         : stc_linear(g, x, weight, bias);
    if (l->use == LOOKED_UP)
        stc_embedding(g, weight, stc_range(g, 2));
    *tuple = (stc_tuple){l->use == PASSED_ON, {weight}};
    stc_add_loss(g, "fit", stc_squared_error(g, stc_tanh(g, h), y), STC_PER_ROW, NULL);
}

// Both layers have the same weight. With a rank of 0 there is no LoRA.
static stc_model *make_model(use how, stc_lora_options lora) {
    stc_model *model = NULL;
    EXPECT_OK(stc_model_create(&model));
    stc_type type = is_in_out(how) ? STC_TYPE(STC_F32, IN, OUT) : STC_TYPE(STC_F32, OUT, IN);
    stc_parameter_options fresh = {.deviation = 0.3};
    layer l = {stc_model_add_parameter(model, type, fresh, "dense.weight"),
               stc_model_add_parameter(model, STC_TYPE(STC_F32, OUT), fresh, "dense.bias"), how};
    stc_model_add_layer(model, forward, &l, sizeof l, "first");
    stc_model_add_layer(model, forward, &l, sizeof l, "second");
    if (lora.rank)
        stc_model_add_lora(model, l.weight, lora);
    return model;
}

static stc_batch make_batch(void) {
    stc_batch_tensor *tensors = lasting(2 * sizeof *tensors);
    for (int i = 0; i < 2; i++) {
        stc_tensor data = random_tensor(STC_TYPE(STC_F32, ROWS, i ? OUT : IN), (uint64_t)i);
        tensors[i] = (stc_batch_tensor){i ? "y" : "x", data.type, data.data, 0};
    }
    return (stc_batch){tensors, 2};
}

static stc_trainer *start(stc_model *model, stc_weight_source weights, int ranks) {
    stc_trainer *trainer = NULL;
    stc_trainer_options options = {
        .optimizer = stc_sgd(0.05), .weights = weights, .ranks = ranks, .threads = 1};
    EXPECT_OK(stc_trainer_create(model, make_batch(), &options, &trainer));
    return trainer;
}

static stc_tensor read_state(stc_trainer *trainer, stc_state state, const char *name) {
    stc_parameter parameter = stc_model_find_parameter(stc_trainer_model(trainer), name);
    stc_tensor all =
        lasting_tensor(stc_model_parameter(stc_trainer_model(trainer), parameter)->type);
    EXPECT_OK(
        stc_trainer_read(trainer, state, parameter, 0, stc_type_elements(all.type), all.data));
    return all;
}

// With G as the merged weight's gradient, A's is scale B^T G, and B's is scale G A^T.
static void expect_chain_rule(stc_trainer *adapted, stc_trainer *merged, bool in_out,
                              double scale) {
    stc_tensor g = read_state(merged, STC_GRADIENT, "dense.weight");
    stc_tensor a = read_state(adapted, STC_WEIGHTS, "dense.lora_A.weight");
    stc_tensor b = read_state(adapted, STC_WEIGHTS, "dense.lora_B.weight");
    stc_tensor da = lasting_tensor(a.type), db = lasting_tensor(b.type);
    for (int out = 0; out < OUT; out++) {
        for (int in = 0; in < IN; in++) {
            double share = scale * stc_tensor_get(&g, in_out ? in * OUT + out : out * IN + in);
            for (int k = 0; k < RANK; k++) {
                ((float *)da.data)[k * IN + in] +=
                    (float)(share * stc_tensor_get(&b, out * RANK + k));
                ((float *)db.data)[out * RANK + k] +=
                    (float)(share * stc_tensor_get(&a, k * IN + in));
            }
        }
    }
    stc_tensor found_a = read_state(adapted, STC_GRADIENT, "dense.lora_A.weight");
    stc_tensor found_b = read_state(adapted, STC_GRADIENT, "dense.lora_B.weight");
    expect_close(&found_a, &da, 1e-5, "the gradient of A");
    expect_close(&found_b, &db, 1e-5, "the gradient of B");
}

Test(lora, a_layer_computes_with_the_merged_weight_and_only_the_thin_matrices_learn) {
    for (int variant = 0; variant < 8; variant++) {
        use how = (use)(variant % 4);
        stc_model *model = make_model(how, (stc_lora_options){RANK, 5, .in_out = is_in_out(how)});
        if (variant >= 4)
            stc_model_set_storage(model, stc_model_find_parameter(model, "dense.weight"),
                                  STC_STORAGE_NF4);
        stc_trainer *adapted = start(model, (stc_weight_source){0}, 2);
        stc_tensor before = read_state(adapted, STC_WEIGHTS, "dense.weight");
        stc_result first, last, same;
        EXPECT_OK(stc_trainer_step(adapted, make_batch(), &first));
        for (int step = 0; step < 3; step++)
            EXPECT_OK(stc_trainer_step(adapted, make_batch(), &last));
        stc_tensor after = read_state(adapted, STC_WEIGHTS, "dense.weight");
        expect_close(&after, &before, 0, "the frozen weight");

        stc_model *plain = make_model(how, (stc_lora_options){0});
        stc_adapted_weights weights = {model, stc_trainer_weights(adapted)};
        stc_trainer *merged = start(plain, stc_lora_merge(&weights), 1);
        EXPECT_OK(stc_trainer_backward(adapted, make_batch(), &last));
        EXPECT_OK(stc_trainer_backward(merged, make_batch(), &same));
        cr_expect(last.loss < first.loss && fabs(last.loss - same.loss) < 1e-5 * same.loss);
        expect_chain_rule(adapted, merged, is_in_out(how), 5.0 / RANK);
        stc_trainer_destroy(merged);
        stc_trainer_destroy(adapted);
        stc_model_destroy(plain);
        stc_model_destroy(model);
    }
}

static void apply_layer(stc_graph *g, const void *data, stc_tuple *tuple) {
    const layer *l = data;
    stc_value x = tuple->count ? tuple->values[0] : stc_batch_input(g, "x");
    stc_value h = stc_tanh(g, stc_linear(g, x, stc_use(g, l->weight), stc_use(g, l->bias)));
    bool is_last = stc_value_type(g, h).shape[1] == OUT;
    *tuple = (stc_tuple){!is_last, {h}};
    if (is_last)
        stc_add_loss(g, "fit", stc_squared_error(g, h, stc_batch_input(g, "y")), STC_PER_ROW, NULL);
}

// Three layers, each a unit by hand, with a weight in each kind of storage. Gives the first one's
// A.
static stc_tensor train_sharded(int replicas, stc_sharding sharding) {
    static const stc_storage_format formats[] = {STC_STORAGE_NF4, STC_STORAGE_DECLARED,
                                                 STC_STORAGE_INT8};
    stc_model *model = NULL;
    EXPECT_OK(stc_model_create(&model));
    for (int i = 0; i < STC_COUNT(formats); i++) {
        int64_t out = i + 1 < STC_COUNT(formats) ? IN : OUT;
        stc_parameter_options fresh = {.deviation = 0.3};
        stc_model_begin_unit(model, "unit %d", i);
        layer l = {
            stc_model_add_parameter(model, STC_TYPE(STC_F32, out, IN), fresh, "%d.weight", i),
            stc_model_add_parameter(model, STC_TYPE(STC_F32, out), fresh, "%d.bias", i), LINEAR};
        stc_model_end_unit(model);
        stc_model_add_layer(model, apply_layer, &l, sizeof l, "layer %d", i);
        stc_model_add_lora(model, l.weight, (stc_lora_options){RANK, .dropout = 0.2});
        stc_model_set_storage(model, l.weight, formats[i]);
    }
    sharding.exact = true;
    stc_trainer *trainer = NULL;
    stc_trainer_options options = {.optimizer = stc_adamw(0.05),
                                   .replicas = replicas,
                                   .sharding = sharding,
                                   .ranks = 1,
                                   .threads = 1};
    EXPECT_OK(stc_trainer_create(model, make_batch(), &options, &trainer));
    for (int step = 0; step < 3; step++)
        EXPECT_OK(stc_trainer_step(trainer, make_batch(), &(stc_result){0}));
    stc_tensor a = read_state(trainer, STC_WEIGHTS, "0.lora_A.weight");
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    return a;
}

Test(lora, every_wrap_and_strategy_trains_the_same_adapter) {
    stc_tensor plain = train_sharded(1, (stc_sharding){0});
    for (stc_wrap wrap = STC_WRAP_LAYERS; wrap <= STC_WRAP_HAND; wrap++) {
        for (stc_strategy strategy = STC_SHARD_NONE; strategy <= STC_SHARD_FULL; strategy++) {
            stc_tensor sharded = train_sharded(2, (stc_sharding){strategy, .wrap = wrap});
            expect_close(&sharded, &plain, 0, "A");
        }
    }
}

static stc_status read_counting(void *context, const stc_parameter_info *info, int64_t first,
                                int64_t count, void *out_data) {
    (void)context;
    for (int64_t i = 0; i < count; i++)
        ((float *)out_data)[i] = (float)((first + i) % 11 - (int64_t)strlen(info->name) % 7);
    return STC_OK;
}

Test(lora, any_range_of_a_merged_weight_is_that_part_of_the_whole) {
    stc_model *model = make_model(MATMUL, (stc_lora_options){RANK, .in_out = true});
    stc_parameter weight = stc_model_find_parameter(model, "dense.weight");
    stc_model_set_storage(model, weight, STC_STORAGE_NF4);
    stc_adapted_weights weights = {model, {.read = read_counting}};
    stc_weight_source merged = stc_lora_merge(&weights);
    const stc_parameter_info *info = stc_model_parameter(model, weight);
    float whole[IN * OUT], part[IN * OUT];
    EXPECT_OK(merged.read(merged.context, info, 0, STC_COUNT(whole), whole));
    for (int first = 0; first < IN * OUT; first += 7) {
        for (int count = 1; first + count <= IN * OUT; count += 13) {
            EXPECT_OK(merged.read(merged.context, info, first, count, part));
            expect_close(&(stc_tensor){STC_TYPE(STC_F32, count), part},
                         &(stc_tensor){STC_TYPE(STC_F32, count), whole + first}, 0, "a range");
        }
    }
    stc_model_destroy(model);
}

static bool has_the_base(void *context, const stc_parameter_info *info) {
    (void)context;
    return !info->options.optional;
}

Test(lora, an_adapter_starts_fresh_beside_weights_that_are_loaded) {
    stc_model *model = make_model(LINEAR, (stc_lora_options){.rank = RANK});
    stc_trainer *fresh = start(model, (stc_weight_source){0}, 1);
    stc_trainer *loaded = start(model, (stc_weight_source){read_counting, .has = has_the_base}, 2);
    stc_tensor a = read_state(loaded, STC_WEIGHTS, "dense.lora_A.weight");
    stc_tensor drawn = read_state(fresh, STC_WEIGHTS, "dense.lora_A.weight");
    stc_tensor b = read_state(loaded, STC_WEIGHTS, "dense.lora_B.weight"),
               zeros = lasting_tensor(b.type);
    stc_tensor bias = read_state(loaded, STC_WEIGHTS, "dense.bias");
    expect_close(&a, &drawn, 0, "A");
    expect_close(&b, &zeros, 0, "B");
    cr_expect(stc_tensor_get(&a, 0) != 0 && stc_tensor_get(&bias, 4) == 1);
    stc_trainer_destroy(loaded);
    stc_trainer_destroy(fresh);
    stc_model_destroy(model);
}

Test(lora, a_file_may_have_the_adapter_or_only_the_base) {
    stc_model *model = make_model(LINEAR, (stc_lora_options){.rank = RANK});
    stc_model *plain = make_model(LINEAR, (stc_lora_options){0});
    const stc_parameter_info *a =
        stc_model_parameter(model, stc_model_find_parameter(model, "dense.lora_A.weight"));
    for (int whole = 0; whole <= 1; whole++) {
        stc_safetensors *file = NULL;
        stc_weight_source source;
        EXPECT_OK(stc_safetensors_write("weights", whole ? model : plain,
                                        (stc_weight_source){.read = read_counting}, NULL));
        EXPECT_OK(stc_safetensors_open("weights", &file));
        EXPECT_OK(stc_safetensors_bind(file, model, (stc_tensor_naming){0}, &source));
        cr_expect_eq(source.has(source.context, a), whole);
        stc_safetensors_close(file);
    }
    stc_model_destroy(plain);
    stc_model_destroy(model);
}

static void expect_refusal(stc_model *model, const char *words) {
    stc_trainer *trainer = NULL;
    stc_trainer_options options = {.optimizer = stc_sgd(0.1), .ranks = 1};
    EXPECT_ERROR(stc_trainer_create(model, make_batch(), &options, &trainer), STC_INVALID, words);
    stc_model_destroy(model);
}

Test(lora, a_use_that_would_miss_the_update_and_options_that_make_no_sense_are_refused) {
    stc_lora_options lora = {.rank = RANK};
    expect_refusal(make_model(LOOKED_UP, lora), "'dense.weight' to embedding, which would miss");
    expect_refusal(make_model(PASSED_ON, lora), "'dense.weight' to a later layer");
    expect_refusal(make_model(MATMUL, lora), "needs in_out to be true");
    expect_refusal(make_model(LINEAR, (stc_lora_options){.rank = -1}), "needs a rank");
    expect_refusal(make_model(LINEAR, (stc_lora_options){RANK, .alpha = NAN}), "alpha");
    expect_refusal(make_model(LINEAR, (stc_lora_options){RANK, .dropout = 1}), "dropout");
    static const char *const cases[][2] = {{"dense.weight", "has LoRA already"},
                                           {"dense.bias", "only a linear layer's matrix"}};
    for (int i = 0; i < STC_COUNT(cases); i++) {
        stc_model *model = make_model(LINEAR, lora);
        stc_model_add_lora(model, stc_model_find_parameter(model, cases[i][0]), lora);
        expect_refusal(model, cases[i][1]);
    }
}

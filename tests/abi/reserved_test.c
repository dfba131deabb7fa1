// A field of a newer version is, to this one, a reserved word that is not zero.
#include "support/expect.h"

#include <stagecoach/ext/transport.h>

#include <math.h>

#define NEWER(type, ...)                                                                           \
    ((type){.reserved[STC_COUNT(((type *)NULL)->reserved) - 1] = 1, __VA_ARGS__})
#define EXPECT_REFUSED(call, type)                                                                 \
    EXPECT_ERROR(call, STC_INVALID, "an " #type " sets a field that Stagecoach")

static stc_graph *new_graph(void) {
    stc_graph *graph = NULL;
    EXPECT_OK(stc_graph_create(NULL, &graph));
    return graph;
}

// Runs a statement that records into `g`, with `x` as an input of four axes.
#define EXPECT_NOT_RECORDED(statement, type)                                                       \
    do {                                                                                           \
        stc_graph *g = new_graph();                                                                \
        stc_value x = stc_input(g, STC_INPUT_VARIABLE, STC_TYPE(STC_F32, 2, 2, 2, 2));             \
        statement;                                                                                 \
        EXPECT_REFUSED(stc_graph_status(g), type);                                                 \
        stc_graph_destroy(g);                                                                      \
    } while (0)

static void forward(stc_graph *graph, const void *data, stc_tuple *tuple) {
    (void)data;
    *tuple = (stc_tuple){1, {stc_batch_input(graph, "x")}};
}

static stc_model *new_model(void) {
    stc_model *model = NULL;
    EXPECT_OK(stc_model_create(&model));
    stc_model_add_layer(model, forward, NULL, 0, "only");
    return model;
}

static stc_status plan(stc_trainer_options options, const stc_cluster *cluster) {
    stc_model *model = new_model();
    stc_trainer *trainer = NULL;
    stc_batch_tensor x = {"x", STC_TYPE(STC_F32, 1), NULL, 0};
    stc_status status = stc_trainer_plan(model, (stc_batch){&x, 1}, &options, cluster, &trainer);
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    return status;
}

Test(reserved, a_trainer_refuses_a_newer_field_at_any_depth) {
    typedef stc_trainer_options options;
    EXPECT_REFUSED(plan(NEWER(options, .ranks = 1), NULL), stc_trainer_options);
    EXPECT_REFUSED(plan((options){.optimizer.reserved = {1}}, NULL), stc_optimizer);
    EXPECT_REFUSED(plan((options){.sharding.reserved = {1}}, NULL), stc_sharding);
    EXPECT_REFUSED(plan((options){.precision.reserved = {1}}, NULL), stc_precision);
    stc_optimizer_group groups[] = {{.rate_factor = 1},
                                    NEWER(stc_optimizer_group, .rate_factor = 1)};
    EXPECT_REFUSED(plan((options){.groups = groups, .group_count = 2}, NULL), stc_optimizer_group);
    EXPECT_REFUSED(plan((options){.scheduler = &NEWER(stc_scheduler, .name = "new")}, NULL),
                   stc_scheduler);
    EXPECT_REFUSED(plan((options){0}, &NEWER(stc_cluster, .gpus = 1)), stc_cluster);
    cr_expect(isnan(stc_rate_at(&NEWER(stc_rate_schedule, .peak = 1), 1)));
}

Test(reserved, ops_refuse_a_newer_field) {
    stc_window window = NEWER(stc_window, .size = {2, 2});
    stc_attention_options heads = {.heads = 1};
    EXPECT_NOT_RECORDED(stc_max_pool(g, x, window), stc_window);
    EXPECT_NOT_RECORDED(stc_convolution(g, x, x, STC_ABSENT, window), stc_window);
    EXPECT_NOT_RECORDED(stc_rope(g, x, x, NEWER(stc_rope_options, .head_size = 2)),
                        stc_rope_options);
    EXPECT_NOT_RECORDED(stc_self_attention(g, x, NEWER(stc_attention_options, .heads = 1)),
                        stc_attention_options);
    EXPECT_NOT_RECORDED(
        stc_ragged_attention(g, x, x, x, NEWER(stc_attention_rows, .past = x), heads),
        stc_attention_rows);
    EXPECT_NOT_RECORDED(stc_batch_norm(g, x, x, x, NEWER(stc_running_moments, .mean = {1}), 1),
                        stc_running_moments);
    EXPECT_NOT_RECORDED(STC_APPLY(g, &NEWER(stc_op, .name = "new"), NULL, x), stc_op);
    stc_callbacks callbacks = NEWER(stc_callbacks, .operations = 1);
    stc_tuple none = {0};
    EXPECT_NOT_RECORDED(stc_apply_callbacks(g, &callbacks, (stc_tuple){1, {x}}, none),
                        stc_callbacks);
}

Test(reserved, graphs_models_schedules_and_groups_refuse_a_newer_field) {
    stc_graph *graph = new_graph();
    stc_runner *runner = NULL;
    EXPECT_REFUSED(stc_graph_create(&NEWER(stc_graph_options, .rows = 1), &graph),
                   stc_graph_options);
    EXPECT_REFUSED(stc_runner_create(graph, &NEWER(stc_runner_options, .threads = 1), &runner),
                   stc_runner_options);
    stc_graph_destroy(graph);

    stc_model *model = new_model();
    stc_model_add_parameter(model, STC_SCALAR(STC_F32), NEWER(stc_parameter_options, .mean = 1),
                            "w");
    EXPECT_REFUSED(stc_model_status(model), stc_parameter_options);
    stc_model_destroy(model);

    stc_schedule *schedule = NULL;
    stc_schedule_outcome outcome;
    EXPECT_REFUSED(stc_schedule_create(&NEWER(stc_scheduler, .name = "new"), 2, 2, &schedule),
                   stc_scheduler);
    EXPECT_OK(stc_schedule_create(stc_scheduler_find("1f1b"), 2, 2, &schedule));
    EXPECT_REFUSED(
        stc_schedule_simulate(schedule, NEWER(stc_schedule_costs, .forward = 1), &outcome),
        stc_schedule_costs);
    stc_schedule_destroy(schedule);

    stc_group *group = NULL;
    EXPECT_REFUSED(stc_group_create(&NEWER(stc_transport, .size = 1), 0, &group), stc_transport);
}

Test(reserved, texts_refuse_a_newer_field) {
    stc_tokenizer *bytes = NULL;
    stc_chat *chat = NULL;
    stc_tokens tokens = {0};
    EXPECT_OK(stc_tokenizer_open("bytes", &bytes));
    EXPECT_REFUSED(stc_chat_create(bytes, &NEWER(stc_chat_options, .date = ""), &chat),
                   stc_chat_options);
    EXPECT_OK(stc_chat_create(bytes, &(stc_chat_options){.template_name = "chatml"}, &chat));
    stc_message message = NEWER(stc_message, .role = "user", .content = "");
    EXPECT_REFUSED(stc_chat_encode(chat, &message, 1, false, &tokens, NULL), stc_message);
    stc_chat_destroy(chat);
    stc_tokenizer_destroy(bytes);

    stc_dataset *dataset = NULL;
    EXPECT_REFUSED(stc_dataset_open(NULL, 0, &NEWER(stc_dataset_options, .seed = 1), &dataset),
                   stc_dataset_options);
    EXPECT_REFUSED(
        stc_dataset_open(NULL, 0, &(stc_dataset_options){.chat.reserved = {1}}, &dataset),
        stc_chat_options);
}

Test(reserved, weights_and_their_sources_refuse_a_newer_field) {
    stc_hub_snapshot *snapshot = NULL;
    stc_hub_options hub = NEWER(stc_hub_options, .offline = true);
    EXPECT_REFUSED(stc_hub_open("owner/name", &hub, &snapshot), stc_hub_options);

    stc_language_model opened;
    stc_language_model_options newer = NEWER(stc_language_model_options, .dropout = 0);
    EXPECT_REFUSED(stc_language_model_open("tiny", &newer, &opened), stc_language_model_options);
    EXPECT_REFUSED(
        stc_language_model_open("tiny", &(stc_language_model_options){.hub = hub}, &opened),
        stc_hub_options);
    EXPECT_OK(stc_language_model_open("tiny", NULL, &opened));
    stc_export_options export = NEWER(stc_export_options, .dtype = STC_F32);
    EXPECT_REFUSED(stc_language_model_export(&opened, NULL, NULL, &export), stc_export_options);
    stc_safetensors_options file = NEWER(stc_safetensors_options, .dtype = STC_F32);
    EXPECT_REFUSED(stc_safetensors_write(NULL, opened.model, opened.weights, &file),
                   stc_safetensors_options);
    stc_language_model_close(&opened);
}

// A batch with an index out of range is refused before any rank has seen it.
#include "support/samples.h"

Test(indices, a_label_or_a_token_out_of_range_is_refused_and_the_run_goes_on_as_if_it_never_came) {
    net *n = transformer(STC_F32, 1);
    stc_batch good = token_batch(5, 3, 1);
    stc_trainer_options options = {
        .ranks = 2, .replicas = 2, .micro_batch_rows = 2, .optimizer = stc_adamw(0.1)};
    stc_trainer *shaken = net_trainer(n, good, options), *calm = net_trainer(n, good, options);
    static const struct {
        int tensor, element, index;
        const char *words;
    } cases[] = {
        {1, 14, VOCABULARY, "'targets'[4][2] is 19, outside 0 to 18"},
        {1, 0, -1, "'targets'[0][0] is -1"},
        {0, 7, VOCABULARY, "'tokens'[2][1] is 19"},
        {0, 7, STC_IGNORE, "which is what embedding takes in layer 'layer0'"},
    };
    for (int i = 0; i < STC_COUNT(cases); i++) {
        stc_batch bad = token_batch(5, 3, 1);
        const stc_batch_tensor *tensor = &bad.tensors[cases[i].tensor];
        stc_tensor_set(&(stc_tensor){tensor->type, (void *)tensor->data}, cases[i].element,
                       cases[i].index);
        EXPECT_ERROR(stc_trainer_step(shaken, bad, NULL), STC_INVALID, cases[i].words);
        EXPECT_ERROR(stc_trainer_evaluate(shaken, bad, NULL), STC_INVALID, cases[i].words);
        stc_tensor logits = lasting_tensor(STC_TYPE(STC_F32, 5, 3, VOCABULARY));
        if (cases[i].tensor == 0)
            EXPECT_ERROR(stc_trainer_predict(shaken, bad, &logits, 1), STC_INVALID, cases[i].words);
        else // prediction reads no labels
            EXPECT_OK(stc_trainer_predict(shaken, bad, &logits, 1));
        EXPECT_OK(stc_trainer_step(shaken, good, NULL));
        EXPECT_OK(stc_trainer_step(calm, good, NULL));
    }
    for (int i = 0; i < n->parameter_count; i++) {
        stc_tensor actual = trainer_weights(shaken, i), expected = trainer_weights(calm, i);
        expect_close(&actual, &expected, 0, "a weight");
    }
    stc_trainer_destroy(shaken);
    stc_trainer_destroy(calm);
}

// A row of "ids" is a token of 10, two labels of 4 classes, and a number that nothing reads.
enum { TOKENS = 10, CLASSES = 4 };

static void split_ids(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value ids = net_input(c, "ids"), token = stc_slice(g, ids, 1, 0, 1);
    net_stash(c, 0, stc_concatenate(g, stc_slice(g, ids, 1, 2, 1), stc_slice(g, ids, 1, 1, 1), 1));
    *tuple = (stc_tuple){1, {stc_embedding(g, net_use(c, 0), token)}};
}

static void classify(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    int64_t count = 2 * stc_value_type(g, tuple->values[0]).shape[0];
    stc_value logits = stc_reshape(g, tuple->values[0], STC_TYPE(STC_F32, count, CLASSES));
    stc_value labels = stc_reshape(g, net_fetch(c, 0), STC_TYPE(STC_I64, count));
    net_loss(c, "class", stc_cross_entropy(g, logits, labels), STC_PER_ROW, NULL);
}

Test(indices, they_are_followed_through_slices_joins_reshapes_and_layers_to_just_what_is_read) {
    net *n = net_create(STC_F32);
    net_add_layer(n, split_ids, net_add_parameter(n, TOKENS, 2L * CLASSES));
    net_add_layer(n, classify, 0);
    int64_t ids[3][4] = {{9, 3, 0, 777}, {0, STC_IGNORE, 3, -5}, {5, 1, 2, 777}};
    stc_batch batch = {&(stc_batch_tensor){"ids", STC_TYPE(STC_I64, 3, 4), ids, 0}, 1};
    stc_trainer *trainer =
        net_trainer(n, batch, (stc_trainer_options){.ranks = 2, .micro_batch_rows = 2});
    for (int i = 0; i < 3 * 3; i++) {
        int64_t *entry = &ids[i / 3][i % 3], good = *entry;
        *entry = i % 3 ? CLASSES : TOKENS;
        EXPECT_ERROR(stc_trainer_evaluate(trainer, batch, NULL), STC_INVALID,
                     i % 3 ? "outside 0 to 3" : "outside 0 to 9");
        *entry = good;
        EXPECT_OK(stc_trainer_evaluate(trainer, batch, NULL));
    }
    stc_trainer_destroy(trainer);
}

static void embed_positions(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_graph *g = c->graph;
    stc_value positions = stc_range(g, stc_value_type(g, net_input(c, "tokens")).shape[1]);
    net_loss(c, "sum", stc_sum(g, stc_embedding(g, net_use(c, 0), positions)), STC_PER_ROW, NULL);
}

Test(indices, rows_that_are_longer_than_a_table_of_positions_are_refused_too) {
    net *n = net_create(STC_F32);
    net_add_layer(n, embed_positions, net_add_parameter(n, 3, WIDTH));
    stc_trainer *trainer = net_trainer(n, token_batch(2, 3, 1), (stc_trainer_options){0});
    EXPECT_ERROR(stc_trainer_evaluate(trainer, token_batch(2, 4, 1), NULL), STC_INVALID,
                 "indices up to 3");
    EXPECT_OK(stc_trainer_evaluate(trainer, token_batch(2, 3, 1), NULL));
    stc_trainer_destroy(trainer);
}

static void attend(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_graph *g = c->graph;
    stc_value x = stc_embedding(g, net_use(c, 0), net_input(c, "tokens"));
    stc_value y =
        stc_ragged_attention(g, x, x, x, (stc_attention_rows){.lengths = net_input(c, "lengths")},
                             (stc_attention_options){.heads = 1});
    net_loss(c, "sum", stc_sum(g, y), STC_PER_ROW, NULL);
}

static void attend_packed(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_graph *g = c->graph;
    stc_value x = stc_embedding(g, net_use(c, 0), net_input(c, "tokens"));
    stc_value y =
        stc_ragged_self_attention(g, x, (stc_attention_rows){.lengths = net_input(c, "lengths")},
                                  (stc_attention_options){.heads = 1});
    net_loss(c, "sum", stc_sum(g, y), STC_PER_ROW, NULL);
}

static void expect_length_refused(net_layer *layer) {
    net *n = net_create(STC_F32);
    net_add_layer(n, layer, net_add_parameter(n, VOCABULARY, WIDTH));
    int32_t lengths[] = {3, 4};
    stc_batch_tensor tensors[] = {token_batch(2, 3, 1).tensors[0],
                                  {"lengths", STC_TYPE(STC_I32, 2), lengths, 0}};
    stc_batch batch = {tensors, 2};
    stc_trainer *trainer = net_trainer(n, batch, (stc_trainer_options){0});
    EXPECT_ERROR(stc_trainer_evaluate(trainer, batch, NULL), STC_INVALID,
                 "'lengths'[1] is 4, outside 0 to 3");
    lengths[1] = 0;
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, NULL));
    stc_trainer_destroy(trainer);
}

Test(indices, so_is_a_length_of_attention_beyond_the_keys) {
    expect_length_refused(attend);
    expect_length_refused(attend_packed);
}

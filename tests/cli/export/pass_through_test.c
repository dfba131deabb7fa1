// What a source holds beside the weights that a run trains.
#include "cli/runs.h"
#include "io/data/toy_tokenizers.h"

COMMAND_SUITE(pass_through);

#define BERT                                                                                       \
    "\"model_type\": \"bert\", \"vocab_size\": 31, \"hidden_size\": 2, \"intermediate_size\": 8, " \
    "\"num_attention_heads\": 1, \"num_hidden_layers\": 1, \"max_position_embeddings\": 16"

static const float values[] = {0.5F, -1.25F, 3, 4};

static stc_extra_tensor square(const char *name) {
    return (stc_extra_tensor){name, STC_TYPE(STC_F16, 2, 2), values};
}

// Writes source/ anew from base/model, with one more tensor.
static void put_source(stc_extra_tensor extra) {
    stc_language_model opened;
    must_run("cp", "-rT base/model source");
    must_succeed(stc_language_model_open("base/model", NULL, &opened));
    must_succeed(
        stc_safetensors_write("source/" STC_WEIGHTS_FILE, opened.model, opened.weights,
                              &(stc_safetensors_options){.extras = &extra, .extra_count = 1}));
    stc_language_model_close(&opened);
}

static bool has_square(const char *path, const char *name) {
    stc_safetensors *file = NULL;
    float found[STC_COUNT(values)] = {0};
    must_succeed(stc_safetensors_open(path, &file));
    if (stc_safetensors_find(file, name, NULL))
        must_succeed(stc_safetensors_read(file, name, found));
    stc_safetensors_close(file);
    bool same = true;
    for (int index = 0; index < STC_COUNT(values); index++)
        same &= found[index] == values[index];
    return same;
}

Test(pass_through, the_pooler_the_licence_and_tokenizer_model_outlast_their_source) {
    const char *pooler = "bert.pooler.dense.weight";
    put_toy_wordpiece("toy");
    put_text("config.json", "{" BERT "}");
    stagecoach_json(TRAIN "--tokenizer toy --steps 1 --out base");
    put_source(square(pooler));
    put_text("source/LICENSE", "terms");
    put_text("source/NOTICE.txt", "names");
    put_text("source/tokenizer.model", "pieces");
    const char *line = TRAIN "--model source --steps 4 --pp 2";
    outcome ended = stagecoach("%s --save-every 2 --out whole", line);
    cr_assert(ended.status == 0 && !strstr(ended.err, "no place"), "%s", ended.err);
    stagecoach_json("%s --save-every never --out unsaved", line);
    must_run("rm", "-r source");

    copy_as_killed("whole", "run", 2);
    stagecoach_json("train --resume --out run");
    stagecoach_json("export run --out copy");
    cr_expect(has_square("copy/" STC_WEIGHTS_FILE, pooler));
    cr_assert(exists("copy/LICENSE") && exists("copy/tokenizer.model"));
    cr_expect_str_eq(contents_of("copy/LICENSE", NULL), "terms");
    cr_expect_str_eq(contents_of("copy/NOTICE.txt", NULL), "names");
    cr_expect_str_eq(contents_of("copy/tokenizer.model", NULL), "pieces");
    expect_same_folder("copy", "run/model");
    expect_same_folder("copy", "unsaved/model");

    stagecoach_json("export run --out split --max-shard-size 100");
    cr_expect(
        json_object_get(value_at(json_in_file("split/" STC_WEIGHTS_INDEX), "weight_map"), pooler));
    put_text("mine/LICENSE", "my own");
    must_fail(stagecoach("export run --out mine"), 2, "would replace mine/LICENSE");
}

Test(pass_through, another_head_does_and_is_named_but_a_block_that_the_config_lacks_does_not) {
    stagecoach_json(TRAIN "--steps 1 --out base");
    static const char *const names[] = {"score.weight", "transformer.h.9.mlp.c_fc.weight"};
    for (int index = 0; index < STC_COUNT(names); index++) {
        put_source(square(names[index]));
        outcome ended = stagecoach(TRAIN "--model source --steps 1 --out run --overwrite");
        cr_assert(ended.status == 0 && strstr(ended.err, names[index]), "%s", ended.err);
        cr_expect_eq(has_square("run/model/" STC_WEIGHTS_FILE, names[index]), index == 0);
    }
}

Test(pass_through, a_tied_head_that_differs_in_one_weight_is_refused) {
    enum { ELEMENTS = 4096 * 8 };
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 4096, \"n_embd\": 8, "
                            "\"n_head\": 1, \"n_layer\": 1, \"n_positions\": 16}");
    stagecoach_json(TRAIN "--steps 1 --out base");
    float *head = scratch_keep(calloc(ELEMENTS, sizeof *head));
    stc_safetensors *file = NULL;
    must_succeed(stc_safetensors_open("base/model/" STC_WEIGHTS_FILE, &file));
    must_succeed(stc_safetensors_read(file, "transformer.wte.weight", head));
    stc_safetensors_close(file);

    stc_extra_tensor stored = {"lm_head.weight", STC_TYPE(STC_F32, 4096, 8), head};
    put_source(stored);
    stagecoach_json("eval --model source --data text.txt");
    head[1500] += 1;
    put_source(stored);
    must_fail(stagecoach("eval --model source --data text.txt"), 2,
              "lm_head.weight that differs from transformer.wte.weight");
}

Test(pass_through, a_model_for_another_task_is_refused_by_the_head_that_it_has) {
    const char *llama = "\"model_type\": \"llama\", \"num_hidden_layers\": 1";
    const char *const cases[][4] = {
        {BERT, "BertForTokenClassification", "classifier.weight",
         "BertForTokenClassification with a head for classification (classifier.weight)"},
        {BERT, "BertForQuestionAnswering", "qa_outputs.weight", "a head for question answering"},
        {BERT, "BertModel", "pooler.dense.weight", "BertModel with no head"},
        {llama, "LlamaForSequenceClassification", "score.weight", "classification (score.weight)"},
    };
    stc_model *empty = NULL;
    must_succeed(stc_model_create(&empty));
    for (int index = 0; index < STC_COUNT(cases); index++) {
        const char *const *each = cases[index];
        stc_extra_tensor head = square(each[2]);
        put_text("other/config.json", "{%s, \"architectures\": [\"%s\"]}", each[0], each[1]);
        must_succeed(
            stc_safetensors_write("other/" STC_WEIGHTS_FILE, empty, (stc_weight_source){0},
                                  &(stc_safetensors_options){.extras = &head, .extra_count = 1}));
        must_fail(stagecoach("eval --model other --data text.txt %s",
                             each[0] == llama ? "--task causal" : ""),
                  2, each[3]);
    }
    stc_model_destroy(empty);
}

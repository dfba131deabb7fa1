// --add-tokens. tests/parity holds its exports against transformers and PEFT.
#include "cli/runs.h"
#include "io/data/toy_tokenizers.h"

#include <math.h>

COMMAND_SUITE(added_tokens);

#define TUNE "train --data pairs.jsonl --batch-size 4 --micro-batch-size 1 --add-tokens <ab> <ba> "

enum { WIDTH = 16, FIRST = 256, SECOND };

// An untied Llama over bytes, in base/model.
static void put_base(void) {
    put_text("config.json", "{\"model_type\": \"llama\", \"vocab_size\": 256, \"hidden_size\": 16, "
                            "\"num_attention_heads\": 2, \"num_hidden_layers\": 1, "
                            "\"intermediate_size\": 32, \"max_position_embeddings\": 48}");
    put_text("pairs.jsonl", "{\"prompt\": \"<ab>\", \"completion\": \"<ba>\"}\n"
                            "{\"prompt\": \"<ba>\", \"completion\": \"<ab>\"}\n");
    stagecoach_json(TRAIN "--steps 1 --out base");
}

Test(added_tokens, take_the_next_ids_in_order_but_for_those_that_are_there) {
    json_t *report =
        stagecoach_json("tokenize --add-tokens a,b c a,b --add-tokens=-d --text ca,b-d");
    static const int ids[] = {'c', FIRST, SECOND};
    cr_assert_eq(json_array_size(json_object_get(report, "ids")), STC_COUNT(ids));
    for (int at = 0; at < STC_COUNT(ids); at++)
        cr_expect_eq(json_integer_value(json_array_get(json_object_get(report, "ids"), at)),
                     ids[at]);
}

Test(added_tokens, are_learnt_and_shown_in_a_reply_also_under_lora) {
    put_base();
    static const char *const ways[] = {"", "--lora-rank 4"};
    for (int index = 0; index < STC_COUNT(ways); index++) {
        stagecoach_json(TUNE
                        "--model base/model --steps 60 --lr 2e-2 --pp 1 --out run --overwrite %s",
                        ways[index]);
        const char *ask = "generate --model run/model --temperature 0 --max-new-tokens 1 --prompt";
        cr_expect_str_eq(STRING_AT(stagecoach_json("%s <ab>", ask), "text"), "<ba>");
        cr_expect_str_eq(STRING_AT(stagecoach_json("%s <ba>", ask), "text"), "<ab>");
    }
}

static double distance(const float *one, const float *other) {
    double sum = 0;
    for (int column = 0; column < WIDTH; column++)
        sum += pow(one[column] - other[column], 2);
    return sqrt(sum);
}

Test(added_tokens, start_near_their_pieces_and_apart_from_each_other) {
    put_base();
    stagecoach_json(TUNE "--model base/model --steps 1 --lr 0 --out run");
    static const char *const tables[] = {"model.embed_tokens.weight", "lm_head.weight"};
    for (int index = 0; index < STC_COUNT(tables); index++) {
        static float rows[SECOND + 1][WIDTH];
        stc_safetensors *file = NULL;
        must_succeed(stc_safetensors_open("run/model/" STC_WEIGHTS_FILE, &file));
        must_succeed(stc_safetensors_read(file, tables[index], &rows[0][0]));
        stc_safetensors_close(file);
        float mean[WIDTH];
        for (int at = 0; at < WIDTH; at++)
            mean[at] = (rows['<'][at] + rows['a'][at] + rows['b'][at] + rows['>'][at]) / 4;
        double usual = distance(rows['a'], rows['b']);
        cr_expect_lt(distance(rows[FIRST], mean), usual / 3);
        cr_expect_gt(distance(rows[FIRST], rows[SECOND]), usual / 10);
    }
}

Test(added_tokens, grow_the_model_alike_at_every_layout_and_in_plan) {
    put_base();
    const char *line = TUNE "<c> --model base/model --steps 2 --exact --save-every never";
    json_t *run = stagecoach_json("%s --pp 1 --dp 1 --out one", line);
    stagecoach_json("%s --pp 2 --tp 2 --out many", line);
    expect_same_folder("one/model", "many/model");
    json_t *plan =
        stagecoach_json("plan --model base/model --save-every never --add-tokens a1 b1 c1");
    cr_expect_eq(NUMBER_AT(plan, "disk_bytes") / sizeof(float), NUMBER_AT(run, "model.parameters"));
    cr_expect_eq(NUMBER_AT(json_in_file("one/model/config.json"), "vocab_size"), 259);
}

Test(added_tokens, a_run_resumes_bare_or_with_its_whole_line_but_with_no_more_of_them) {
    put_base();
    const char *line = TUNE "--steps 4 --save-every 2 --model base/model --tokenizer bytes";
    stagecoach_json("%s --out whole", line);
    copy_as_killed("whole", "bare", 2);
    stagecoach_json("train --resume --out bare");
    expect_same_run("bare", "whole");
    copy_as_killed("whole", "again", 2);
    must_fail(stagecoach("%s --add-tokens <c> --resume --out again", line), 2, "--add-tokens");
    outcome ended =
        stagecoach("%s --add-tokens <c> --allow-change add-tokens --resume --out again", line);
    cr_expect(ended.status == 2 && strstr(ended.err, "saved run has no token '<c>'"), "%s",
              ended.err);
    stagecoach_json("%s --resume --out again", line);
    expect_same_run("again", "whole");
}

Test(added_tokens, are_refused_where_they_could_not_be_learnt) {
    put_base();
    const char *line = TUNE "--steps 1 --out run --model";
    must_fail(stagecoach("%s base/model --freeze embed_tokens.weight", line), 2,
              "'<ab>' needs a new row of model.embed_tokens.weight, which is frozen");
    must_fail(stagecoach("%s base/model --freeze lm_head.weight", line), 2, "of lm_head.weight");
    stagecoach_json("%s base/model", line);
    stagecoach_json("%s run/model --freeze lm_head.weight --out known", line);
    must_fail(stagecoach("train --data text.txt --model config.json --tokenizer run/model "
                         "--add-tokens <c> --out new"),
              2, "more tokens than the model's 256");
}

Test(added_tokens, grow_an_encoder_an_encoder_decoder_and_the_models_of_other_tasks) {
    static const struct {
        const char *config, *record;
    } cases[] = {
        {"\"bert\", \"hidden_size\": 16, \"num_attention_heads\": 2, \"num_hidden_layers\": 1, "
         "\"intermediate_size\": 32",
         "\"text\": \"a <ab> b <ab> c <ab> d e f g h i j k l m n\""},
        {"\"t5\", \"d_model\": 16, \"d_kv\": 8, \"num_heads\": 2, \"num_layers\": 1, \"d_ff\": 32, "
         "\"decoder_start_token_id\": 0",
         "\"prompt\": \"a <ab>\", \"completion\": \"<ab> b\""},
        {"\"gpt2\", \"n_embd\": 16, \"n_head\": 2, \"n_layer\": 1",
         "\"text\": \"a <ab>\", \"label\": 0.5"},
        {"\"gpt2\", \"n_embd\": 16, \"n_head\": 2, \"n_layer\": 1",
         "\"prompt\": \"a\", \"chosen\": \" <ab>\", \"rejected\": \" b\""},
    };
    put_toy_wordpiece("words");
    for (int index = 0; index < STC_COUNT(cases); index++) {
        put_text("config.json", "{\"vocab_size\": %d, \"model_type\": %s}", TOY_WORDPIECE_TOKENS,
                 cases[index].config);
        put_text("data.jsonl", "{%s}\n", cases[index].record);
        const char *line = "train --data data.jsonl --steps 1 --batch-size 1 --overwrite";
        stagecoach_json("%s --model config.json --tokenizer words --out base", line);
        stagecoach_json("%s --model base/model --add-tokens <ab> --out run", line);
        cr_expect_eq(NUMBER_AT(json_in_file("run/model/config.json"), "vocab_size"),
                     TOY_WORDPIECE_TOKENS + 1, "case %d", index);
        cr_expect_eq(NUMBER_AT(stagecoach_json("tokenize --model run/model --text <ab>"), "ids.1"),
                     TOY_WORDPIECE_TOKENS);
    }
}

Test(added_tokens, supply_the_markers_of_a_template_whose_end_of_a_turn_then_stops_a_reply) {
    put_base();
    put_text("chats.jsonl", "{\"messages\": [{\"role\": \"user\", \"content\": \"ping\"}, "
                            "{\"role\": \"assistant\", \"content\": \"<hm>pong\"}]}\n");
    put_text("turns.jinja", "%s",
             "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
             "{% if add_generation_prompt %}<|assistant|>{% endif %}");
    stagecoach_json("train --model base/model --data chats.jsonl --chat-template turns.jinja "
                    "--add-tokens <|end|> <|user|> <|assistant|> <hm> --steps 60 --lr 2e-2 "
                    "--batch-size 4 --pp 1 --out run");
    cr_expect_eq(NUMBER_AT(json_in_file("run/model/generation_config.json"), "eos_token_id"),
                 FIRST);
    json_t *reply =
        stagecoach_json("generate --model run/model --chat --prompt ping --temperature 0");
    cr_expect_str_eq(STRING_AT(reply, "text"), "<hm>pong");
    cr_expect_eq(NUMBER_AT(reply, "ids.5"), FIRST);
}

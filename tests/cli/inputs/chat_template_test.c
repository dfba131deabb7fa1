// --chat-template FILE.
#include "cli/runs.h"
#include "io/data/toy_tokenizers.h"

COMMAND_SUITE(chat_template);

#define TEMPLATE(header)                                                                           \
    "{% for m in messages %}\n"                                                                    \
    "{{ '" header "' if m.role == 'assistant' else '?' }}{{ m.content }}{{ eos_token }}"           \
    "{%- endfor %}\n"                                                                              \
    "{{- '" header "' if add_generation_prompt }}"

#define TUNE                                                                                       \
    "train --model config.json --tokenizer bpe --data chats.jsonl --batch-size 4 "                 \
    "--micro-batch-size 1 --chat-template "

static void put_files(void) {
    put_toy_bpe("bpe");
    put_text("config.json",
             "{\"model_type\": \"llama\", \"vocab_size\": %d, \"hidden_size\": 16, "
             "\"num_attention_heads\": 2, \"num_hidden_layers\": 1, \"intermediate_size\": 32, "
             "\"max_position_embeddings\": 48}",
             TOY_BPE_TOKENS);
    put_text("chats.jsonl", "{\"messages\": [{\"role\": \"user\", \"content\": \"ping\"}, "
                            "{\"role\": \"assistant\", \"content\": \"pong\"}]}\n");
    put_text("a.jinja", "%s", TEMPLATE("!"));
}

Test(chat_template, a_file_trains_a_model_that_keeps_it_and_stops_where_it_ends_a_turn) {
    put_files();
    stagecoach_json(TUNE "a.jinja --steps 60 --lr 2e-2 --pp 1 --out run");
    cr_expect_str_eq(contents_of("run/model/chat_template.jinja", NULL), TEMPLATE("!"));
    cr_expect_str_eq(STRING_AT(json_in_file("run/model/tokenizer_config.json"), "chat_template"),
                     TEMPLATE("!"));
    json_t *reply =
        stagecoach_json("generate --model run/model --chat --prompt ping --temperature 0");
    cr_expect_str_eq(STRING_AT(reply, "text"), "pong");

    put_text("b.jinja", "%s", TEMPLATE("!!"));
    const char *line = "eval --model run/model --data chats.jsonl";
    json_t *own = stagecoach_json("%s", line);
    json_t *other = stagecoach_json("%s --chat-template b.jinja", line);
    cr_expect(NUMBER_AT(own, "tokens") == 5 && NUMBER_AT(other, "tokens") == 5);
    cr_expect_gt(NUMBER_AT(other, "loss"), NUMBER_AT(own, "loss"));
}

Test(chat_template, the_marker_that_ends_a_files_turns_may_be_added_and_is_the_exports_stop) {
    put_files();
    put_text("a.jinja", "%s",
             "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}");
    stagecoach_json(TUNE "a.jinja --add-tokens <end> --steps 1 --pp 1 --out run");
    cr_expect_eq(NUMBER_AT(json_in_file("run/model/generation_config.json"), "eos_token_id.1"),
                 TOY_BPE_TOKENS);
    cr_expect_str_eq(contents_of("run/model/chat_template.jinja", NULL),
                     contents_of("a.jinja", NULL));
}

Test(chat_template, the_export_also_stops_at_the_marker_that_ends_calls) {
    put_files();
    put_text("a.jinja", "%s",
             "{% for m in messages %}<{{ m.role }}>{{ m.content }}{{ m.tool_calls or '' }}"
             "{{ '<wait>' if m.tool_calls else '<end>' }}{% endfor %}");
    stagecoach_json(TUNE
                    "a.jinja --add-tokens <end> --add-tokens <wait> --steps 1 --pp 1 --out run");
    cr_expect_eq(NUMBER_AT(json_in_file("run/model/generation_config.json"), "eos_token_id.2"),
                 TOY_BPE_TOKENS + 1);
}

Test(chat_template, a_resumed_run_needs_no_file_and_goes_by_the_content_of_one) {
    put_files();
    const char *rest = "--steps 4 --save-every 2 --pp 1";
    stagecoach_json(TUNE "a.jinja %s --out whole", rest);
    must_run("mv", "a.jinja moved.jinja");
    static const char *const lines[] = {"train", TUNE "a.jinja", TUNE "moved.jinja"};
    for (int index = 0; index < STC_COUNT(lines); index++) {
        must_run("rm", "-rf run");
        copy_as_killed("whole", "run", 2);
        stagecoach_json("%s %s --resume --out run", lines[index], index ? rest : "");
        expect_same_run("run", "whole");
    }

    put_text("a.jinja", "%s", TEMPLATE("!!"));
    copy_as_killed("whole", "bare", 2);
    stagecoach_json("train --resume --out bare");
    expect_same_run("bare", "whole");
    copy_as_killed("whole", "changed", 2);
    const char *line = "train --resume --out changed --chat-template";
    must_fail(stagecoach("%s a.jinja", line), 2, "--allow-change chat-template");
    must_fail(stagecoach("%s chatml", line), 2, "--allow-change chat-template");
    stagecoach_json("%s a.jinja --allow-change chat-template", line);
    cr_expect_str_eq(contents_of("changed/model/chat_template.jinja", NULL), TEMPLATE("!!"));
}

// As a run does that was saved when only some templates of a family counted as that.
Test(chat_template, a_resumed_run_keeps_the_plain_format_though_the_tokenizers_own_would_serve) {
    put_files();
    const char *line = TUNE "chatml --steps 4 --save-every 2 --pp 1";
    stagecoach_json("%s --out whole", line);
    put_text(
        "bpe/chat_template.jinja", "%s",
        "Hi{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}");
    copy_as_killed("whole", "run", 2);
    stagecoach_json("%s --resume --out run", line);
    cr_expect_str_eq(contents_of("run/model/chat_template.jinja", NULL),
                     contents_of("whole/model/chat_template.jinja", NULL));
    expect_same_run("run", "whole");
}

Test(chat_template, ranks_must_have_the_same_content_under_any_name) {
    put_files();
    const char *line =
        "-n 1 stagecoach " TUNE "a.jinja --steps 1 : -n 1 stagecoach " TUNE "b.jinja --steps 1";
    put_text("b.jinja", "%s\n", TEMPLATE("!"));
    outcome ended = mpirun("%s", line);
    cr_expect_eq(ended.status, 0, "%s", ended.err);
    put_text("b.jinja", "%s", TEMPLATE("!!"));
    ended = mpirun("%s", line);
    cr_expect(ended.status && strstr(ended.err, "--chat-template"), "%s", ended.err);
}

Test(chat_template, a_file_as_editors_save_it_gives_the_same_tokens) {
    put_files();
    const char *line = "tokenize --tokenizer bpe --data chats.jsonl --chat-template";
    put_text("b.jinja", "\xef\xbb\xbf%s\r\n",
             "{% for m in messages %}\r\n{{ '!' if m.role == 'assistant' else '?' }}"
             "{{ m.content }}{{ eos_token }}{%- endfor %}\r\n{{- '!' if add_generation_prompt }}");
    cr_expect(json_equal(stagecoach_json("%s a.jinja", line), stagecoach_json("%s b.jinja", line)));
}

Test(chat_template, an_end_that_is_no_token_after_a_word_is_refused) {
    put_files();
    json_t *tokenizer = json_in_file("bpe/tokenizer.json"),
           *added = json_object_get(tokenizer, "added_tokens");
    for (size_t at = 0; at < json_array_size(added); at++)
        json_object_set_new(json_array_get(added, at), "single_word", json_true());
    cr_assert_eq(json_dump_file(tokenizer, "bpe/tokenizer.json", 0), 0);
    must_fail(stagecoach(TUNE "a.jinja --steps 1"), 2,
              "<|endoftext|> is not among a reply's targets");
}

Test(chat_template, a_file_that_cannot_serve_is_refused_with_the_cause) {
    static const char *const cases[][2] = {
        {"{{ messages }}\n{% if %}", "a.jinja: line 2: "},
        {"{{ messages }}\ncaf\xe9", "a.jinja, line 2: it is not UTF-8"},
        {"Notes", "never reads `messages`"},
        {"{\"chat_template\": \"{{ messages }}\"}", "a.jinja is JSON"},
        {"{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}",
         "--add-tokens '<end>'"},
        {"{% for m in messages %}{{ m.role }}:{{ m.content }}\n{% endfor %}", "learn to stop"},
    };
    put_files();
    for (int index = 0; index < STC_COUNT(cases); index++) {
        put_text("a.jinja", "%s", cases[index][0]);
        outcome ended = stagecoach(TUNE "a.jinja --steps 1");
        cr_expect(ended.status == 2 && strstr(ended.err, cases[index][1]), "%s", ended.err);
    }
    must_fail(stagecoach(TUNE "chatlm"), 2, "chatlm is no file; give chatml, llama3");
    must_fail(stagecoach(TUNE "bpe"), 2, "bpe is no file");
}

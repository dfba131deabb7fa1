// The rows that the command makes of people's records and files, under its default options.
#include "cli/command.h"
#include "io/data/toy_tokenizers.h"

static void enter(void) {
    command_enter();
    put_toy_bpe("bpe");
}

TestSuite(meaning, .init = enter, .fini = command_leave);

static outcome show(const char *path, const char *contents) {
    put_text(path, "%s", contents);
    return stagecoach("tokenize --tokenizer bpe --chat-template chatml --show 9 --data %s", path);
}

static void expect_within(const char *text, const char *part) {
    cr_expect(strstr(text, part), "wanted '%s' in '%s'", part, text);
}

#define TURN(role, content, keys) "{\"role\": \"" role "\", \"content\": \"" content "\"" keys "}"
#define ASK TURN("user", "2+2?", "") ", "

Test(meaning, an_answer_of_weight_0_is_not_taught) {
    const char *out =
        show("a.jsonl",
             "{\"messages\": [" ASK TURN("assistant", "5", ", \"weight\": 0") ", " ASK TURN(
                 "assistant", "4", "") "]}")
            .out;
    expect_within(out, "«4<|im_end|>»");
    cr_expect_eq(occurrences(out, "«"), 1);
}

Test(meaning, only_tokens_under_the_assistants_mask_are_taught) {
    expect_within(
        show("a.jsonl",
             "{\"input_ids\": [97, 98, 99, 100, 101], \"assistant_masks\": [0, 0, 0, 1, 1]}")
            .out,
        "2 targets\nabc«de»");
}

Test(meaning, positions_that_start_again_start_another_document) {
    expect_within(
        show("a.jsonl", "{\"input_ids\": [97, 98, 99, 100], \"position_ids\": [0, 1, 0, 1]}").out,
        "row 1: 2 inputs, 2 targets, 2 documents\na«b»\n\nrow 1, document 2:\nc«d»");
}

Test(meaning, a_rejected_answer_is_refused) {
    must_fail(show("a.jsonl", "{\"prompt\": \"2+2=\", \"completion\": \"5\", \"label\": false}"), 2,
              "a.jsonl, line 1: \"label\" marks the reply as a bad one");
}

Test(meaning, a_system_key_is_the_chats_system_prompt) {
    expect_within(show("a.jsonl", "{\"system\": \"Be brief.\", \"messages\": [" ASK TURN(
                                      "assistant", "4", "") "]}")
                      .out,
                  "system\nBe brief.<|im_end|>");
}

Test(meaning, a_call_of_a_function_is_refused) {
    must_fail(show("a.jsonl",
                   "{\"messages\": [" ASK TURN("assistant", "",
                                               ", \"function_call\": {\"name\": \"add\"}") "]}"),
              2, "it has \"function_call\"");
}

Test(meaning, texts_with_classes_are_refused_by_the_masked_task) {
    put_toy_wordpiece("words");
    put_text("bert.json", "{\"model_type\": \"bert\", \"vocab_size\": 32, \"hidden_size\": 8, "
                          "\"num_attention_heads\": 1, \"num_hidden_layers\": 1}");
    put_text("a.jsonl", "{\"text\": \"a b\", \"label\": 1}");
    must_fail(
        stagecoach(
            "train --model bert.json --tokenizer words --data a.jsonl --out run --task masked"),
        2,
        "not to classify; remove the key if that is what you want; the task for such a record is "
        "classify");
    cr_expect_not(exists("run"));
}

Test(meaning, alpacas_form_trains) {
    const char *record = "{\"instruction\": \"Add.\", \"input\": \"2, 2\", \"output\": \"4\"}";
    expect_within(show("a.json", record).out, "Add.\n2, 2<|im_end|>\n<|im_start|>assistant\n«4");
    cr_expect_eq(NUMBER_AT(stagecoach_json("train --data a.json --batch-size 1"), "tokens"), 1);
}

Test(meaning, a_text_that_opens_with_the_begin_token_gets_no_second_one) {
    json_t *tokenizer = json_in_file("bpe/tokenizer.json");
    json_object_set_new(tokenizer, "post_processor",
                        json_pack("{ss s[{s{ss}} {s{ss}}] s{s{s[i]}}}", "type",
                                  "TemplateProcessing", "single", "SpecialToken", "id", "begin",
                                  "Sequence", "id", "A", "special_tokens", "begin", "ids",
                                  TOY_TURN_START));
    cr_assert_eq(json_dump_file(tokenizer, "bpe/tokenizer.json", 0), 0);
    static const char *const files[][2] = {
        {"a.jsonl", "{\"text\": \"ab\"}"},
        {"a.jsonl", "{\"text\": \"<|im_start|>ab\"}"},
        {"a.jsonl", "{\"prompt\": \"<|im_start|>a\", \"completion\": \"b\"}"},
        {"a.txt", "ab"},
        {"a.txt", "<|im_start|>ab"},
    };
    for (int index = 0; index < STC_COUNT(files); index++)
        cr_expect_eq(occurrences(show(files[index][0], files[index][1]).out, "<|im_start|>"), 1,
                     "%s", files[index][1]);
}

Test(meaning, a_text_longer_than_the_models_positions_is_learnt_to_its_end) {
    put_text("a.jsonl", "{\"text\": \"%40s\"}", "end");
    json_t *summary = stagecoach_json("train --model config.json --data a.jsonl --batch-size 3");
    cr_expect_eq(NUMBER_AT(summary, "tokens"), 39);
    cr_expect_eq(NUMBER_AT(summary, "data.overlong"), 0);
}

Test(meaning, a_table_gives_records) {
    expect_within(show("a.csv", "prompt;completion\r\n\"2;2\";4\r\n").out, "\n2;2«4<|endoftext|>»");
}

Test(meaning, json_lines_that_are_named_as_text_give_records) {
    expect_within(show("chats.txt", "{\"prompt\": \"a\", \"completion\": \"b\"}\n").out,
                  "\na«b<|endoftext|>»");
}

Test(meaning, a_token_file_with_an_unknown_header_is_refused) {
    int32_t file[256 + 50] = {20250101, 1, 100};
    for (int at = 256; at < STC_COUNT(file); at++)
        file[at] = 0x01000100 + at;
    put_bytes("a.bin", file, sizeof file);
    must_fail(stagecoach("tokenize --data a.bin"), 2, "a header that we do not know");
}

Test(meaning, ignored_keys_may_hold_what_python_reads_and_are_named_once) {
    outcome ended = show("a.jsonl", "{\"text\": \"ab\", \"x\": \"\\ud83d\", \"id\": 1}\n"
                                    "{\"text\": \"cd\", \"x\": 1e999, \"id\": 2, \"id\": 3}\n");
    expect_within(ended.out, "c«d");
    cr_expect_eq(occurrences(ended.err, "--data: ignored \"id\", \"x\"\n"), 1, "%s", ended.err);
}

// The keys of other trainers' formats: each is honoured, refused, or listed as ignored.
#include "io/data/reading.h"

#include <stdio.h>

DATA_SUITE(keys);

#define USER "{'role': 'user', 'content': 'Q'}"
#define REPLY(keys) "{'role': 'assistant', 'content': 'A'" keys "}"
#define CHAT(keys) "{'messages': [" USER ", " REPLY("") "]" keys "}"

#define ASKED(text) "<|im_start|>user\n" text "<|im_end|>\n<|im_start|>assistant\n"

static stc_dataset *open_records(const char *json, stc_dataset_options options) {
    put_json("a.jsonl", json);
    return must_open("a.jsonl", options);
}

static const char *text_in(const char *json) {
    return text_of_rows(open_records(json, chatting()), bpe_tokenizer());
}

static const char *ignored_in(const char *json) {
    return joined(stc_dataset_describe(open_records(json, chatting())).ignored_keys);
}

Test(keys, a_turn_that_is_marked_so_is_seen_and_not_scored) {
    static const char *const marks[] = {"'weight': 0",
                                        "'weight': 0.0",
                                        "'train': false",
                                        "'training': false",
                                        "'loss': false",
                                        "'masked': true",
                                        "'weight': 0, 'train': true"};
    for (int index = 0; index < STC_COUNT(marks); index++) {
        char json[256];
        snprintf(json, sizeof json,
                 "{'messages': [" USER ", " REPLY(", %s") ", " USER
                                                          ", " REPLY(", 'weight': 1") "]}",
                 marks[index]);
        cr_expect_str_eq(text_in(json), ASKED("Q") "A<|im_end|>\n" ASKED("Q") "[A<|im_end|>]");
    }
    cr_expect_str_eq(text_in("{'conversations': [{'from': 'Human', 'value': 'Q', 'weight': 0.0}, "
                             "{'from': 'gpt', 'value': '', 'weight': null}, " USER
                             ", " REPLY(", 'weight': 0") "]}"),
                     ASKED("Q") "[<|im_end|>]\n" ASKED("Q") "A<|im_end|>");
}

Test(keys, a_record_of_weight_0_is_not_scored) {
    cr_expect_str_eq(text_in("{'text': 'ab', 'weight': 0} {'text': 'cd', 'weight': 1}"),
                     "ab | c[d<|endoftext|>]");
}

Test(keys, each_mask_takes_targets_away) {
    cr_expect_str_eq(rows_in("{'input_ids': [1, 2, 3, 4], 'assistant_masks': [0, 0, 1, 1]}"),
                     "1 2 3 > _ 3 4");
    cr_expect_str_eq(rows_in("{'input_ids': [1, 2, 3], 'loss_mask': [true, true, false]}"),
                     "1 2 > 2 _");
    cr_expect_str_eq(rows_in("{'input_ids': [1, 2, 3, 4, 5], 'labels': [1, 2, 3, -100, 9], "
                             "'completion_mask': [0, 0, 1, 1, 1], "
                             "'assistant_masks': [1, 1, 0, 1, 1]}"),
                     "1 2 3 4 > _ _ _ 9");
}

Test(keys, a_packed_row_stays_one_row_with_no_target_across_its_documents) {
    static const char *const packings[] = {
        "{'input_ids': [1, 2, 3, 4, 5], 'position_ids': [0, 1, 2, 0, 1]}",
        "{'input_ids': [1, 2, 3, 4, 5], 'seq_lengths': [3, 0, 2]}",
        "{'input_ids': [1, 2, 3, 4, 5, 0], 'attention_mask': [1, 1, 1, 2, 2, 0]}",
        "{'input_ids': [1, 2, 3, 4, 5, 0, 0], 'position_ids': [0, 1, 2, 0, 1, 0, 0]}",
        ("{'input_ids': [0, 1, 2, 3, 4, 5], 'position_ids': [1, 0, 1, 2, 0, 1], "
         "'attention_mask': [0, 1, 1, 1, 1, 1]}"),
        ("{'input_ids': [[1, 2, 3, 4, 5]], 'labels': [[-100, 2, 3, -100, 5]], "
         "'position_ids': [[0, 1, 2, 0, 1]], 'seq_idx': [[0, 0, 0, 1, 1]], "
         "'cu_seq_lens_q': [0, 3, 5], 'max_length_q': 3}"),
    };
    for (int index = 0; index < STC_COUNT(packings); index++)
        cr_expect_str_eq(rows_in(packings[index]), "1 2 4 > 2 3 5 @ 0 1 0", "packing %d", index);
}

Test(keys, a_system_prompt_opens_any_chat_that_has_no_such_turn) {
    static const char expected[] = "<|im_start|>system\nS<|im_end|>\n" ASKED("Q") "[A<|im_end|>]";
    cr_expect_str_eq(text_in(CHAT(", 'system': 'S'")), expected);
    cr_expect_str_eq(text_in(CHAT(", 'system_prompt': 'S'")), expected);
    cr_expect_str_eq(
        text_in("{'system': 'S', 'prompt': [" USER "], 'completion': [" REPLY("") "]}"), expected);
    cr_expect_str_eq(text_in("{'system': 'S', 'instruction': 'Q', 'output': 'A'}"), expected);
#define BOTH                                                                                       \
    "{'system': 'T', 'messages': [{'role': 'developer', 'content': 'S'}, " USER ", " REPLY("") "]" \
                                                                                               "}"
    cr_expect_str_eq(text_in(BOTH), expected);
    cr_expect_str_eq(ignored_in(BOTH), "\"system\"");
}

Test(keys, alpacas_form_is_a_chat_under_a_template) {
    cr_expect_str_eq(text_in("{'instruction': 'Add.', 'input': '2, 2', 'output': '4'}"),
                     ASKED("Add.\n2, 2") "[4<|im_end|>]");
    cr_expect_str_eq(text_in("{'instruction': 'Add.', 'context': '2, 2', 'response': '4'}"),
                     ASKED("Add.\n2, 2") "[4<|im_end|>]");
    cr_expect_str_eq(
        text_in("{'instruction': 'C', 'input': '', 'output': 'D', 'history': [['A', 'B']]}"),
        ASKED("A") "[B<|im_end|>]\n" ASKED("C") "[D<|im_end|>]");
}

Test(keys, alpacas_form_gets_alpacas_headings_with_no_template) {
    stc_dataset_options plain = {.tokenizer = bpe_tokenizer()};
    cr_expect_str_eq(
        text_of_rows(open_records("{'instruction': 'Add.', 'input': '2, 2', 'output': '4'}"
                                  "{'instruction': 'Hi', 'output': 'Ho', 'system': 'S'}",
                                  plain),
                     plain.tokenizer),
        "### Instruction:\nAdd.\n\n### Input:\n2, 2\n\n### Response:\n[4<|endoftext|>] | "
        "S\n\n### Instruction:\nHi\n\n### Response:\n[Ho<|endoftext|>]");
    put_json("a.jsonl", "{'instruction': 'C', 'output': 'D', 'history': [['A', 'B']]}");
    must_refuse(try_to_open("a.jsonl", plain), "\"history\", which needs a chat template");
}

Test(keys, segments_are_joined_with_nothing_added) {
    cr_expect_str_eq(text_in("{'segments': [{'label': false, 'text': 'ab'}, "
                             "{'label': true, 'text': 'c'}, {'label': false, 'text': 'de'}]}"),
                     "ab[c]d");
}

Test(keys, what_cannot_be_honoured_is_refused_by_name) {
    static const char *const records[][2] = {
        {"{'prompt': 'a', 'completion': 'b', 'label': false}",
         "\"label\" marks the reply as a bad"},
        {CHAT(", 'label': -1"), "\"label\" marks"},
        {"{'instruction': 'a', 'output': 'b', 'kto_tag': 'False'}", "\"kto_tag\" marks"},
        {CHAT(", 'chosen': " REPLY("") ", 'rejected': " REPLY("")), "it has \"chosen\""},
        {CHAT(", 'rejected_response': 'b'"), "it has \"rejected_response\""},
        {CHAT(", 'functions': [{}]"), "it has \"functions\""},
        {CHAT(", 'images': ['a.png']"), "it has \"images\""},
        {CHAT(", 'chat_template': 'x'"), "give it with --chat-template FILE"},
        {CHAT(", 'tool_calls': [{}]"), "belongs in the assistant's turn"},
        {"{'prompt': 'a', 'completion': 'b', 'tools': [{}]}", "it has \"tools\""},
        {CHAT(", 'assistant_masks': [0, 1]"), "it has \"assistant_masks\""},
        {CHAT(", 'weight': 0.5"), "\"weight\" is neither 0 nor 1"},
        {CHAT(", 'system': 3"), "\"system\" must be a string"},
        {"{'messages': [" REPLY(", 'function_call': {'name': 'f'}") "]}", "\"function_call\""},
        {"{'messages': [" REPLY(", 'weight': 2") "]}", "\"weight\" is neither 0 nor 1"},
        {"{'messages': [" REPLY(", 'train_detail': [{}]") "]}", "it has \"train_detail\""},
        {"{'messages': [{'role': 'user', 'content': 'a', 'train': true}]}", "its \"train\" asks"},
        {"{'messages': [{'role': 'assistant', 'content': [{'text': 'a', 'train': false}]}]}",
         "\"content\"[0]: it has \"train\""},
        {"{'prompt': 'a', 'completion': 'b', 'system': 'S'}", "it has \"system\""},
        {"{'instruction': 'a', 'output': 'b', 'history': [['a']]}", "\"history\"[0] must be"},
        {"{'text': 'a', 'text_pair': 'b'}", "it has \"text_pair\""},
        {"{'segments': [{'text': 'a'}]}", "\"segments\"[0]: it needs"},
        {"{'input_ids': [1, 2], 'completion_mask': [1]}", "\"completion_mask\" has 1 numbers"},
        {"{'input_ids': [1, 2], 'loss_mask': [1, 0.5]}", "\"loss_mask\"[1] is 0.5"},
        {"{'input_ids': [1, 2], 'position_ids': [0, 5]}", "\"position_ids\"[1] is 5"},
        {"{'input_ids': [1, 2], 'seq_lengths': [1, 2]}", "\"seq_lengths\" add up to 3"},
        {"{'input_ids': [1, 2], 'token_type_ids': [0, 1]}", "\"token_type_ids\"[1] is 1"},
        {"{'input_ids': [1, 2], 'shift_labels': [2, 3]}", "it has \"shift_labels\""},
        {"{'text': 'a\\ud83d'}", "\"text\" holds half of a character"},
        {"{'instruction': 'a', 'output': 'b', 'history': [['a', '\\udc00']]}", "holds half of"},
        {"{'messages': [" REPLY(", 'content': 'B'") "]}", "\"content\" has a duplicate"},
        {"{'input_ids': [1, 1e999]}", "\"input_ids\"[1] is 1e+308"},
    };
    for (int index = 0; index < STC_COUNT(records); index++) {
        put_json("a.jsonl", records[index][0]);
        must_refuse(try_to_open("a.jsonl", chatting()), records[index][1]);
    }
}

Test(keys, a_masked_model_is_not_trained_on_another_tasks_records) {
    static const bad_file files[] = {
        {"a.jsonl", BYTES("{\"text\": \"a b\", \"label\": 0}"), "it has \"label\""},
        {"a.jsonl", BYTES("{\"text\": \"a b\", \"labels\": [3]}"), "it has \"labels\""},
        {"a.csv", BYTES("text,label\na b,1\n"), "it has \"label\""},
        {"a.jsonl", BYTES("{\"input_ids\": [5, 6], \"label\": 1}"), "it has \"label\""},
        {"a.jsonl", BYTES("{\"input_ids\": [5, 6], \"loss_mask\": [0, 1]}"), "\"loss_mask\""},
#define TAGGED "{\"input_ids\": [5, 6, 7, 8, 5, 6, 7, 8], \"labels\": [0, 1, 2, 0, 0, 0, 1, 2]}"
        {"a.jsonl", BYTES(TAGGED TAGGED TAGGED TAGGED), "\"labels\" seem to be tags"},
    };
    must_refuse_files(files, STC_COUNT(files),
                      (stc_dataset_options){.tokenizer = wordpiece_tokenizer(), .masked = true});
}

Test(keys, those_that_hold_something_and_are_not_read_are_listed_once) {
    cr_expect_str_eq(ignored_in(CHAT(", 'label': true, 'tools': [], 'x': null")), "");
    cr_expect_str_eq(ignored_in("{'text': 'a', 'label': 0, 'id': 1} {'id': 2, 'text': 'b'}"),
                     "\"id\" \"label\"");
    cr_expect_str_eq(
        ignored_in("{'messages': [" USER ", " REPLY(", 'name': 'N', 'thinking': 'T'") "]}"),
        "\"name\" of a turn \"thinking\" of a turn");
    cr_expect_str_eq(
        ignored_in(CHAT(", 'chosen': [" USER ", " REPLY("") "], 'rejected': [" USER "]")),
        "\"chosen\" \"rejected\"");
}

Test(keys, what_python_reads_does_no_harm_under_a_key_that_is_ignored) {
    static const char *const records[] = {
        "{'x': '\\ud83d', 'text': '\\ud83d\\ude00'}",
        "{'text': '\\ud83d\\ude00', 'x': [1e999, -1.5E+400, '\\ude00\\ud83d', NaN]}",
        "{'x': 1, 'text': '\\ud83d\\ude00', 'x' : {'text': 1, 'text': 2}, 'x': 3}",
        "{'\\ud83d': 1, '\\u0000': 2, 'text': '\\ud83d\\ude00'}",
    };
    for (int index = 0; index < STC_COUNT(records); index++)
        cr_expect_str_eq(rows_in(records[index]), "240 159 152 128 > 159 152 128 257");
    cr_expect_str_eq(text_in("{'messages': [" USER ", " REPLY(", 'x': '\\ud83d', 'x': 1") "]}"),
                     ASKED("Q") "[A<|im_end|>]");
}

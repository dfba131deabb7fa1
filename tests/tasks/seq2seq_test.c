// How records become an encoder's source, and a decoder's inputs and targets.
#include "io/data/formats/toy_formats.h"

DATA_SUITE(seq2seq);

static const stc_language_model t5 = {.start_token = 50, .padding_token = 51};

static stc_dataset_options options_with(const stc_tokenizer *tokenizer) {
    return (stc_dataset_options){.batch_rows = 4,
                                 .vocabulary = 300,
                                 .tokenizer = tokenizer,
                                 .format = stc_find_task("seq2seq")->format,
                                 .format_context = &t5};
}

Test(seq2seq, the_decoder_reads_the_labels_shifted_right_and_padding_is_left_out) {
    cr_expect_str_eq(
        spelled_rows("a.jsonl",
                     "{'input_ids': [1, 2, 3, 4], 'labels': [5]}\n"
                     "{'input_ids': [9, 6, 7, 9], 'attention_mask': [0, 1, 1, 0], "
                     "'labels': [8, -100, 2, -100], 'decoder_input_ids': [50, 8, 51, 2]}",
                     options_with(NULL)),
        "input_ids 50 0 0, 50 8 51; targets 5 _ _, 8 _ 2; source_ids 1 2 3 4, 6 7 0 0; "
        "lengths 1, 3; source_lengths 4, 2");
}

// The toy WordPiece has 2 and 3 around a text, and its "a" is 5.
Test(seq2seq, each_text_has_a_limit_of_its_own_and_keeps_its_frame) {
    const char *record = "{'prompt': 'a b c d', 'completion': 'e f g'}";
    stc_dataset_options options = options_with(wordpiece_tokenizer());
    cr_expect_str_eq(spelled_rows("a.jsonl", record, options),
                     "input_ids 50 2 9 10 11; targets 2 9 10 11 3; source_ids 2 5 6 7 8 3; "
                     "lengths 5; source_lengths 6");
    options.row_length = 3;
    options.other_row_length = 5;
    cr_expect_str_eq(spelled_rows("a.jsonl", record, options),
                     "input_ids 50 2 9; targets 2 9 3; source_ids 2 5 6 7 3; lengths 3; "
                     "source_lengths 5");
    cr_expect_eq(stc_dataset_describe(must_open("a.jsonl", options)).overlong.count, 1);
}

Test(seq2seq, a_target_is_ended_where_the_tokenizer_does_not_do_so) {
    stc_dataset_options options = options_with(bpe_tokenizer());
    options.row_length = 3;
    cr_expect_str_eq(spelled_rows("a.csv", "prompt,completion\nab,c\nd,efg\n", options),
                     "input_ids 50 99 0, 50 101 102; targets 99 257 _, 101 102 257; "
                     "source_ids 97 98, 100 0; lengths 2, 3; source_lengths 2, 1");
}

Test(seq2seq, a_record_that_does_not_suit_is_refused_with_its_line) {
    static const char *const cases[][2] = {
        {"{'text': 'a'}", "\"prompt\""},
        {"{'input_ids': [1]}", "\"labels\""},
        {"{'prompt': [{'role': 'user', 'content': 'a'}], 'completion': 'b'}", "\"prompt\""},
        {"{'prompt': '', 'completion': 'b'}", "\"prompt\" has no tokens"},
        {"{'input_ids': [1], 'attention_mask': [0], 'labels': [1]}", "\"input_ids\" has no tokens"},
        {"{'input_ids': [1], 'labels': [1, 300]}", "\"labels\"[1]"},
        {"{'input_ids': [1, 2], 'attention_mask': [1], 'labels': [1]}", "line up with the 2"},
        {"{'input_ids': [1, 2, 3], 'attention_mask': [1, 0, 1], 'labels': [1]}",
         "\"attention_mask\"[1] is 0"},
        {"{'input_ids': [1], 'labels': [4, 5], 'decoder_input_ids': [50, 5]}",
         "\"decoder_input_ids\"[1] must be 4"},
        {"{'input_ids': [1], 'labels': [4, 5], 'decoder_input_ids': [50]}",
         "\"decoder_input_ids\"[1] must be 4"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++) {
        char records[256];
        stpcpy(stpcpy(records, "{'input_ids': [1], 'labels': [2]}\n"), cases[index][0]);
        put_json("a.jsonl", records);
        must_refuse(try_to_open("a.jsonl", options_with(bpe_tokenizer())), "a.jsonl, line 2: ");
        must_refuse(try_to_open("a.jsonl", options_with(bpe_tokenizer())), cases[index][1]);
    }
}

static stc_dataset_facts facts_with_one(const char *prompt, const char *completion) {
    char records[512] = "prompt,completion\n", *end = records + strlen(records);
    for (int row = 0; row < 20; row++)
        end = stpcpy(end, "abc,d\n");
    snprintf(end, 64, "%s,%s\n", prompt, completion);
    put_text("a.csv", "%s", records);
    return stc_dataset_describe(must_open("a.csv", options_with(bpe_tokenizer())));
}

Test(seq2seq, a_rare_long_source_is_told_apart_from_a_rare_long_target) {
    stc_dataset_facts facts = facts_with_one("zzzzzzzzzzzzzzzzzzzzzzzz", "d");
    cr_expect_eq(facts.usual_row_length, 0);
    cr_expect_eq(facts.usual_source_length, 3);
    cr_expect_eq(facts.row_statistics.mean_source_length, 4);
    cr_expect_eq(facts.row_statistics.source_deviation, 0);
    facts = facts_with_one("abc", "zzzzzzzzzzzzzzzzzzzzzzzz");
    cr_expect_eq(facts.usual_row_length, 2);
    cr_expect_eq(facts.usual_source_length, 0);
}

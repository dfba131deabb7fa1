#include "io/data/reading.h"

#include <math.h>

DATA_SUITE(masking);

static stc_dataset_options masked(int64_t row_length) {
    return (stc_dataset_options){
        .row_length = row_length, .tokenizer = wordpiece_tokenizer(), .masked = true};
}

// The rows with their masks undone, as "2 5 3 | 2 6 3".
static const char *unmasked_rows_of(stc_dataset *dataset) {
    char *text = scratch_keep(calloc(256, 1));
    for (int64_t row = 0; row < stc_dataset_describe(dataset).rows; row++) {
        stc_batch batch = batch_of(dataset, row, 1);
        const int32_t *inputs = batch.tensors[0].data;
        const int32_t *targets = batch.tensors[1].data;
        for (int at = 0; at < *(const int32_t *)batch.tensors[2].data; at++)
            snprintf(text + strlen(text), 16, "%s%d",
                     at    ? " "
                     : row ? " | "
                           : "",
                     targets[at] == STC_IGNORE ? inputs[at] : targets[at]);
    }
    return text;
}

Test(masking, each_row_of_a_stream_is_framed_and_none_overlap) {
    put_text("a.txt", "a b c d");
    put_text("b.txt", "e f");
    cr_expect_str_eq(unmasked_rows_of(must_open("a.txt b.txt", masked(5))),
                     "2 5 6 7 3 | 2 8 3 9 3 | 2 10 3");
    must_refuse(try_to_open("a.txt", masked(2)), "no room beside the 2 that frame it");
}

Test(masking, a_record_that_is_cut_keeps_its_frame) {
    put_text("a.jsonl",
             "{\"text\": \"a\"} {\"text\": \"a b c d\"} {\"input_ids\": [9, 8, 7, 6, 5]}");
    cr_expect_str_eq(unmasked_rows_of(must_open("a.jsonl", masked(4))),
                     "2 5 3 | 2 5 6 3 | 9 8 7 6");
}

Test(masking, each_part_of_a_record_that_is_split_has_the_frame_once) {
    put_text("a.jsonl", "{\"text\": \"[CLS] a b c [SEP]\"} {\"input_ids\": [9, 8, 7, 6, 5]}");
    stc_dataset_options options = masked(4);
    options.overlong = STC_OVERLONG_SPLIT;
    cr_expect_str_eq(unmasked_rows_of(must_open("a.jsonl", options)),
                     "2 5 6 3 | 2 7 3 | 9 8 7 6 | 5");
    options.row_length = 2;
    must_refuse(try_to_open("a.jsonl", options), "line 1: a row of 2 tokens has no room");
}

Test(masking, labels_that_are_given_are_neither_drawn_nor_shifted) {
    put_text("a.jsonl", "{\"input_ids\": [2, 4, 6, 3], \"labels\": [-100, 5, -100, -100]}");
    cr_expect_str_eq(rows_of(must_open("a.jsonl", (stc_dataset_options){.masked = true})),
                     "2 4 6 3 > _ 5 _ _");
}

Test(masking, fifteen_in_a_hundred_are_scored_and_hidden_as_bert_hid_them) {
    enum { EPOCHS = 1000, WORDS = 40, SCORED = 6, DRAWS = EPOCHS * SCORED };
    char text[WORDS * 2 + 1] = "";
    for (size_t word = 0; word < WORDS; word++)
        stpcpy(text + 2 * word, "a ");
    put_text("a.jsonl", "{\"text\": \"[UNK] %s\"}", text);
    stc_dataset *dataset = must_open("a.jsonl", masked(0));
    int at_place[WORDS + 3] = {0};
    int as_token[TOY_WORDPIECE_TOKENS] = {0};
    int total = 0;
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        stc_batch batch = batch_of(dataset, epoch, 1);
        const int32_t *inputs = batch.tensors[0].data;
        const int32_t *targets = batch.tensors[1].data;
        for (int at = 0; at < WORDS + 3; at++) {
            int scored = targets[at] == TOY_A;
            at_place[at] += scored;
            as_token[inputs[at]] += scored;
            total += scored;
        }
    }
    cr_expect_eq(total, DRAWS);
    cr_expect_eq(at_place[0] + at_place[1] + at_place[WORDS + 2], 0);
    cr_expect_eq(as_token[TOY_PAD] + as_token[TOY_UNKNOWN] + as_token[TOY_CLS] + as_token[TOY_SEP],
                 0);

    // Each within four deviations. One random token in 26 is the true one.
    for (int at = 2; at < WORDS + 2; at++)
        cr_expect_leq(abs(at_place[at] - 150), 45);
    cr_expect_leq(fabs(as_token[TOY_MASK] - 0.8 * DRAWS), 124);
    cr_expect_leq(fabs(as_token[TOY_A] - 0.1 * DRAWS * 27 / 26), 95);
}

Test(masking, masks_follow_the_seed_and_the_row_and_not_the_order) {
#define RECORD "{\"text\": \"a b c d e f g h i j k l m n o p q r s t u v w x y z\"}"
    put_text("a.jsonl", RECORD RECORD RECORD);
    stc_dataset_options options = masked(0);
    const char *in_order = rows_of(must_open("a.jsonl", options));
    options.shuffle = true;
    char *shuffled = scratch_keep(strdup(rows_of(must_open("a.jsonl", options))));
    cr_expect_str_neq(shuffled, in_order);
    for (char *row; (row = strtok_r(shuffled, "|", &shuffled));) {
        char *found = memmem(in_order, strlen(in_order), row + 1, strlen(row) - 2);
        cr_expect(found && !memmem(found + 1, strlen(found + 1), row + 1, strlen(row) - 2));
    }
    options = masked(0);
    options.seed = 1;
    cr_expect_str_neq(rows_of(must_open("a.jsonl", options)), in_order);
}

Test(masking, what_a_masked_model_cannot_learn_from_is_refused) {
    static const bad_file files[] = {
        {"a.jsonl", BYTES("{\"prompt\": \"a\", \"completion\": \"b\"}"), "fills in masked tokens"},
        {"a.jsonl", BYTES("{\"input_ids\": [5, 6], \"token_type_ids\": [0, 1]}"), "of type 0"},
        {"a.jsonl", BYTES("{\"text\": \"\"}"), "has a token to score"},
        {"a.txt", BYTES(" \n"), "no tokens"},
    };
    must_refuse_files(files, STC_COUNT(files), masked(0));

    static const bad_file unlabelled[] = {
        {"a.jsonl", BYTES("{\"input_ids\": [5, 6]}"), "no mask token"},
        {"a.txt", BYTES("ab"), "no mask token"},
    };
    must_refuse_files(unlabelled, STC_COUNT(unlabelled),
                      (stc_dataset_options){.tokenizer = byte_tokenizer(), .masked = true});
}

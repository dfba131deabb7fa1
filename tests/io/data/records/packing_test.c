// Rows of several documents: those that `pack` fills, and those that were packed beforehand.
#include "io/data/reading.h"

#include "io/data/records/best_fit.h"

#include <stdio.h>

DATA_SUITE(packing);

static const char *rows_with(const char *json, stc_dataset_options options) {
    put_json("a.jsonl", json);
    return rows_of(must_open("a.jsonl", options));
}

static uint64_t fingerprint_of(const stc_dataset *dataset) {
    uint64_t digest = 0;
    must_succeed(stc_dataset_fingerprint(dataset, &digest));
    return digest;
}

// ---- Best fit ----

enum { MOST_ITEMS = 60 };

// By the definition: it looks at every item and every row, each time.
static void pack_plainly(const int32_t *lengths, int count, int32_t capacity, int *out_rows) {
    int32_t room[MOST_ITEMS];
    int since[MOST_ITEMS], rows = 0;
    for (int32_t length = capacity, time = 0; length > 0; length--)
        for (int item = 0; item < count; item++) {
            if (lengths[item] != length)
                continue;
            int best = -1;
            for (int row = 0; row < rows; row++)
                if (room[row] >= length && (best < 0 || room[row] < room[best] ||
                                            (room[row] == room[best] && since[row] < since[best])))
                    best = row;
            if (best < 0)
                room[best = rows++] = capacity;
            room[best] -= length;
            since[best] = time++;
            out_rows[item] = best;
        }
}

Test(packing, each_item_goes_where_a_plain_search_puts_it) {
    static stc_best_fit packing;
    for (uint64_t seed = 0; seed < 300; seed++) {
        int32_t capacity = 1 + (int32_t)(seed % 40), lengths[MOST_ITEMS];
        int rows[MOST_ITEMS] = {0}, wrong = 0;
        packing.count = (int)(seed % MOST_ITEMS);
        for (int item = 0; item < packing.count; item++) {
            lengths[item] = 1 + (int32_t)(stc_random_uniform(seed, (uint64_t)item) * capacity);
            packing.items[item] = (stc_packed_item){.number = item, .length = lengths[item]};
        }
        pack_plainly(lengths, packing.count, capacity, rows);
        stc_best_fit_run(&packing, capacity);
        for (int at = 0; at < packing.count; at++)
            wrong += packing.items[at].row != rows[packing.items[at].number] ||
                     (at && packing.items[at].row < packing.items[at - 1].row);
        cr_assert_eq(wrong, 0, "with seed %d", (int)seed);
    }
}

// ---- Packing records ----

#define RECORDS                                                                                    \
    "{'input_ids': [1, 2]}\n{'input_ids': [3, 4, 5, 6], 'labels': [3, -100, 5, 6]}\n"              \
    "{'input_ids': [7]}\n{'input_ids': [8, 9, 10]}\n"

Test(packing, rows_hold_whole_records_with_their_own_targets_and_positions) {
    put_json("a.jsonl", RECORDS);
    stc_dataset *dataset =
        must_open("a.jsonl", (stc_dataset_options){.row_length = 4, .pack = true});
    cr_expect_str_eq(rows_of(dataset), "3 4 5 1 > _ 5 6 2 @ 0 1 2 0 | 8 9 > 9 10 @ 0 1");
    cr_expect_str_eq(stc_dataset_example(dataset, 1).tensors[3].name, STC_POSITIONS);
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    cr_expect(facts.has_positions && facts.records == 2 && facts.documents == 4);
    cr_expect(facts.unscored.count == 1 && !facts.prepacked.count);
}

Test(packing, a_row_length_that_is_left_open_is_a_streams_unless_a_record_needs_more) {
    put_json("a.jsonl", RECORDS);
    stc_dataset_options options = {.tokenizer = byte_tokenizer(), .pack = true};
    cr_expect_eq(stc_dataset_describe(must_open("a.jsonl", options)).row_length, 1024);
    put_text("b.jsonl", "{\"text\": \"%1501s\"}", "a");
    cr_expect_eq(stc_dataset_describe(must_open("a.jsonl b.jsonl", options)).row_length, 1500);
    options.positions = 16;
    cr_expect_eq(stc_dataset_describe(must_open("a.jsonl", options)).row_length, 16);
}

Test(packing, what_is_left_of_an_overlong_record_is_packed_too) {
    static const char records[] = "{'input_ids': [1, 2, 3, 4, 5]}\n{'input_ids': [6, 7, 8]}";
    stc_dataset_options options = {.row_length = 3, .overlong = STC_OVERLONG_SPLIT, .pack = true};
    cr_expect_str_eq(rows_with(records, options), "1 2 3 > 2 3 4 @ 0 1 2 | 6 7 4 > 7 8 5 @ 0 1 0");
    options.overlong = STC_OVERLONG_CUT;
    cr_expect_str_eq(rows_with(records, options), "1 2 3 > 2 3 4 @ 0 1 2 | 6 7 > 7 8 @ 0 1");
    options.overlong = STC_OVERLONG_DROP;
    cr_expect_str_eq(rows_with(records, options), "6 7 > 7 8 @ 0 1");
}

Test(packing, a_streams_rows_stay_as_they_are) {
    put_bytes("a.bin", (uint16_t[]){21, 22, 23, 24, 25, 26}, 12);
    put_json("a.jsonl", "{'input_ids': [1, 2]}\n{'input_ids': [3, 4]}");
    stc_dataset_options options = {.row_length = 4, .pack = true};
    cr_expect_str_eq(rows_of(must_open("a.bin a.jsonl", options)),
                     "21 22 23 24 > 22 23 24 25 @ 0 1 2 3 | 25 > 26 @ 0 | 1 3 > 2 4 @ 0 0");
    cr_expect_str_eq(rows_of(must_open("a.bin", options)), "21 22 23 24 > 22 23 24 25 | 25 > 26");
}

Test(packing, records_that_all_have_nothing_to_score_are_refused) {
    put_json("a.jsonl", "{'input_ids': [1]}\n{'input_ids': [1, 2], 'weight': 0}");
    must_refuse(try_to_open("a.jsonl", (stc_dataset_options){.pack = true}), "a token to score");
}

// The sum of a digest of each document's inputs, targets and positions. So their order is free.
static uint64_t digest_epoch(stc_dataset *dataset, int64_t epoch) {
    int64_t rows = stc_dataset_describe(dataset).rows;
    uint64_t sum = 0, digest = 0;
    for (int64_t row = 0; row < rows; row++) {
        stc_batch batch = batch_of(dataset, epoch * rows + row, 1);
        const int32_t *inputs = batch.tensors[0].data, *targets = batch.tensors[1].data;
        for (int32_t at = 0; at < *(const int32_t *)batch.tensors[2].data; at++) {
            int32_t position = batch.count > 3 ? ((const int32_t *)batch.tensors[3].data)[at] : at;
            sum += position ? 0 : digest;
            digest = stc_random_derive(position ? digest : 0, (uint64_t)position);
            digest = stc_random_derive(digest, (uint64_t)inputs[at] << 32 | (uint32_t)targets[at]);
        }
    }
    return sum + digest;
}

Test(packing, a_masked_models_records_keep_their_frames_and_masks) {
    static const char letters[] = "a b c d e f g h i j k l m n o p q r s t u v w x y z";
    FILE *file = fopen("a.jsonl", "we");
    for (int line = 0; line < 40; line++)
        fprintf(file, "{\"text\": \"%.*s\"}\n", 1 + 2 * (line % 19), &letters[2L * (line % 7)]);
    cr_assert_eq(fclose(file), 0);
    put_text("a.txt", "%s", letters);
    stc_dataset_options options = {.row_length = 16,
                                   .overlong = STC_OVERLONG_SPLIT,
                                   .tokenizer = wordpiece_tokenizer(),
                                   .masked = true,
                                   .shuffle = true};
    stc_dataset *alone = must_open("a.jsonl a.txt", options);
    options.pack = true;
    stc_dataset *packed = must_open("a.jsonl a.txt", options);
    cr_expect_lt(stc_dataset_describe(packed).rows, stc_dataset_describe(alone).rows);
    cr_expect_eq(digest_epoch(packed, 0), digest_epoch(alone, 0));
    cr_expect_eq(digest_epoch(packed, 3), digest_epoch(alone, 3));
    cr_expect_neq(digest_epoch(packed, 3), digest_epoch(packed, 0));
}

Test(packing, more_records_than_are_packed_at_once_each_come_once_on_any_count_of_threads) {
    FILE *file = fopen("a.jsonl", "we");
    for (int line = 0; line < STC_PACKED_AT_ONCE + 500; line++)
        fprintf(file, "{\"text\": \"%0*d\"}\n", 2 + line * 7 % 23, line);
    cr_assert_eq(fclose(file), 0);
    stc_dataset_options options = {.row_length = 64, .tokenizer = byte_tokenizer()};
    stc_dataset *alone = must_open("a.jsonl", options);
    options.pack = options.shuffle = true;
    stc_dataset *packed = must_open("a.jsonl", options);
    cr_expect_eq(digest_epoch(packed, 1), digest_epoch(alone, 0));
    cr_expect_gt(stc_dataset_describe(packed).row_statistics.mean_length, 63);
    options.threads = 3;
    cr_expect_eq(fingerprint_of(must_open("a.jsonl", options)), fingerprint_of(packed));
}

// Saved runs hold these numbers. The first is what version 0.1 gives.
Test(packing, the_fingerprint_tells_packed_rows_from_others_and_stays_the_same) {
    put_json("a.jsonl", RECORDS);
    stc_dataset_options options = {.row_length = 4};
    cr_expect_eq(fingerprint_of(must_open("a.jsonl", options)), UINT64_C(0xe75253b7b7216650));
    options.pack = true;
    cr_expect_eq(fingerprint_of(must_open("a.jsonl", options)), UINT64_C(0x629bbcd211e85090));
    options.row_length = 5;
    cr_expect_neq(fingerprint_of(must_open("a.jsonl", options)), UINT64_C(0x629bbcd211e85090));
}

// ---- Rows that were packed beforehand ----

#define PACKED_ROW "{'input_ids': [1, 2, 3, 4, 5, 6, 7], 'seq_lengths': [2, 3, 2]}\n"

Test(packing, a_packed_row_is_neither_reordered_nor_joined_to_another) {
    static const char records[] =
        "{'input_ids': [8, 9]}\n" PACKED_ROW "{'input_ids': [10, 11], 'seq_lengths': [2]}\n"
        "{'input_ids': [12, 13]}";
    cr_expect_str_eq(rows_with(records, (stc_dataset_options){0}),
                     "8 > 9 @ 0 | 1 3 4 6 > 2 4 5 7 @ 0 0 1 0 | 10 > 11 @ 0 | 12 > 13 @ 0");
    stc_dataset_facts facts = stc_dataset_describe(must_open("a.jsonl", (stc_dataset_options){0}));
    cr_expect(facts.row_length == 4 && facts.prepacked.count == 1 && facts.documents == 6);
    cr_expect_str_eq(facts.longest_record, "a.jsonl, line 2");
    cr_expect_str_eq(rows_with(records, (stc_dataset_options){.pack = true}),
                     "1 3 4 6 > 2 4 5 7 @ 0 0 1 0 | 10 > 11 @ 0 | 8 12 > 9 13 @ 0 0");
}

Test(packing, packed_rows_of_one_document_each_are_plain_records) {
    put_json("a.jsonl", "{'input_ids': [1, 2, 3], 'seq_lengths': [3]}");
    put_json("b.jsonl", "{'input_ids': [1, 2, 3]}");
    cr_expect_eq(fingerprint_of(must_open("a.jsonl", (stc_dataset_options){0})),
                 fingerprint_of(must_open("b.jsonl", (stc_dataset_options){0})));
}

Test(packing, an_overlong_packed_row_is_split_or_cut_between_its_documents) {
    put_json("a.jsonl", PACKED_ROW "{'input_ids': [8, 9]}");
    static const struct {
        stc_overlong rule;
        int length;
        const char *rows;
    } cases[] = {
        {STC_OVERLONG_SPLIT, 3, "1 3 4 > 2 4 5 @ 0 0 1 | 6 > 7 @ 0 | 8 > 9 @ 0"},
        {STC_OVERLONG_SPLIT, 1, "1 > 2 @ 0 | 3 > 4 @ 0 | 4 > 5 @ 0 | 6 > 7 @ 0 | 8 > 9 @ 0"},
        {STC_OVERLONG_CUT, 3, "1 3 4 > 2 4 5 @ 0 0 1 | 8 > 9 @ 0"},
        {STC_OVERLONG_CUT, 2, "1 > 2 @ 0 | 8 > 9 @ 0"},
        {STC_OVERLONG_DROP, 3, "8 > 9 @ 0"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++) {
        stc_dataset_options options = {.positions = cases[index].length,
                                       .overlong = cases[index].rule};
        stc_dataset *dataset = must_open("a.jsonl", options);
        stc_dataset_facts facts = stc_dataset_describe(dataset);
        cr_expect_str_eq(rows_of(dataset), cases[index].rows);
        cr_expect_eq(facts.continued.count, options.overlong == STC_OVERLONG_SPLIT);
        cr_expect_eq(facts.overlong.count, options.overlong != STC_OVERLONG_SPLIT);
        options.row_length = facts.row_length; // as a resumed run asks
        cr_expect_eq(fingerprint_of(must_open("a.jsonl", options)), fingerprint_of(dataset));
    }
    stc_dataset_options strict = {.row_length = 3, .overlong = STC_OVERLONG_ERROR};
    must_refuse(try_to_open("a.jsonl", strict), "line 1: the record needs a row of 4 tokens");
}

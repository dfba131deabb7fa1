#include "io/data/reading.h"

#include <math.h>

DATA_SUITE(row_statistics);

static void must_be_those_of_an_epoch(stc_dataset *dataset) {
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    double lengths = 0, squares = 0, targets = 0, pairs = 0, rows = (double)facts.rows;
    double usual_rows = 0, usual_lengths = 0;
    int64_t most_documents = 1;
    for (int64_t row = 0; row < facts.rows; row++) {
        stc_batch batch = batch_of(dataset, row, 1);
        int32_t length = *(const int32_t *)batch.tensors[2].data;
        int64_t documents = 0;
        for (int32_t at = 0; at < length; at++) {
            targets += ((const int32_t *)batch.tensors[1].data)[at] != STC_IGNORE;
            int32_t position = batch.count > 3 ? ((const int32_t *)batch.tensors[3].data)[at] : at;
            documents += !position;
            pairs += 2 * position + 1;
        }
        lengths += length;
        if (!facts.usual_row_length || length <= facts.usual_row_length) {
            usual_rows++;
            usual_lengths += length;
            squares += pow(length - facts.row_statistics.usual_length, 2);
        }
        most_documents = documents > most_documents ? documents : most_documents;
    }
    cr_expect_eq(facts.row_statistics.mean_length, lengths / rows);
    cr_expect_eq(facts.row_statistics.usual_length, usual_lengths / usual_rows);
    cr_expect_float_eq(facts.row_statistics.length_deviation, sqrt(squares / usual_rows), 1e-12);
    cr_expect_eq(facts.row_statistics.mean_targets, targets / rows);
    cr_expect_eq(facts.row_statistics.most_documents, most_documents);
    cr_expect_eq(facts.row_statistics.document_length, pairs / lengths);
}

static void check_every_length(stc_dataset_options options) {
    static const char *const paths[] = {"a.jsonl", "a.txt", "a.jsonl a.txt"};
    for (int index = 0; index < STC_COUNT(paths); index++)
        for (options.row_length = 0; options.row_length <= 14; options.row_length += 7) {
            options.overlong = STC_OVERLONG_SPLIT;
            must_be_those_of_an_epoch(must_open(paths[index], options));
            options.overlong = STC_OVERLONG_CUT;
            must_be_those_of_an_epoch(must_open(paths[index], options));
        }
}

static void check_every_shape(stc_dataset_options options) {
    check_every_length(options);
    options.pack = true;
    check_every_length(options);
}

Test(row_statistics, are_those_of_a_causal_models_batches) {
    put_text("a.txt", "a stream whose last row is short");
    put_json("a.jsonl", "{'text': 'a text that goes on in further rows'}\n{'text': ''}\n"
                        "{'prompt': 'abc', 'completion': 'a reply that is cut'}\n{'text': 'ab'}\n"
                        "{'input_ids': [1, 2, 3, 4, 5], 'seq_lengths': [3, 2]}");
    check_every_shape(chatting());
}

Test(row_statistics, are_those_of_a_masked_models_batches) {
    put_text("a.txt", "a b c a b c a b c a b c a b c a b c a b c a b c a b c a b");
    put_json("a.jsonl", "{'text': 'a b c a b c a b c a b c a b c a b c'}\n{'text': ''}\n"
                        "{'input_ids': [2, 4, 5, 3], 'labels': [-100, 6, -100, -100]}");
    check_every_shape((stc_dataset_options){.tokenizer = wordpiece_tokenizer(), .masked = true});
}

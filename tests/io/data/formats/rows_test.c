// What a data set does with a format's rows.
#include "io/data/formats/toy_formats.h"

#include "io/data/batch_reader.h"

#include <math.h>
#include <stdio.h>

DATA_SUITE(format_rows);

static uint64_t fingerprint_of(const stc_dataset *dataset) {
    uint64_t digest = 0;
    must_succeed(stc_dataset_fingerprint(dataset, &digest));
    return digest;
}

static const int32_t *numbers_in(stc_batch batch, int tensor, int64_t row) {
    stc_type type = batch.tensors[tensor].type;
    return (const int32_t *)batch.tensors[tensor].data +
           row * stc_type_elements(type) / type.shape[0];
}

// Record r has r % 300 + 1 zeros as its source, and r in five to seven digits as its target.
static void put_numbered(int count) {
    FILE *file = fopen("a.jsonl", "w");
    cr_assert(file);
    for (int record = 0; record < count; record++)
        fprintf(file, "{\"source\": \"%0*d\", \"target\": \"%0*d\"}\n", record % 300 + 1, 0,
                5 + record % 3, record);
    cr_assert_eq(fclose(file), 0);
}

static int number_of(stc_batch batch, int64_t row) {
    int number = 0;
    for (int at = 0; at < *numbers_in(batch, 4, row); at++)
        number = 10 * number + numbers_in(batch, 1, row)[at] - '0';
    return number;
}

Test(format_rows, spilled_rows_are_shuffled_whole_on_any_threads) {
    enum { RECORDS = 4000 }; // over the 4 MiB that stay in memory
    put_numbered(RECORDS);
    stc_dataset_options options = {.batch_rows = 8,
                                   .tokenizer = byte_tokenizer(),
                                   .format = &translation_format,
                                   .shuffle = true};
    uint64_t alone = fingerprint_of(must_open("a.jsonl", options));
    options.threads = 3;
    stc_dataset *dataset = must_open("a.jsonl", options);
    cr_expect_eq(fingerprint_of(dataset), alone);
    bool seen[RECORDS] = {0};
    int in_place = 0, wrong = 0;
    for (int64_t first = 0; first < RECORDS; first += 8) {
        stc_batch batch = batch_of(dataset, first, 8);
        for (int64_t row = 0; row < 8; row++) {
            int number = number_of(batch, row), length = number % 300 + 1;
            wrong += seen[number] || *numbers_in(batch, 3, row) != length;
            for (int at = 0; at < 300; at++)
                wrong += numbers_in(batch, 0, row)[at] != (at < length ? '0' : 7);
            seen[number] = true;
            in_place += number == first + row;
        }
    }
    cr_expect_eq(wrong, 0);
    cr_expect_lt(in_place, 10);
}

static stc_status select_odd_rows(void *context, stc_batch outline, bool *out_wanted) {
    (void)context;
    for (int64_t row = 0; row < outline.tensors[0].type.shape[0]; row++)
        out_wanted[row] = row % 2;
    return STC_OK;
}

Test(format_rows, a_partial_batch_has_all_lengths_and_only_the_wanted_rows) {
    put_numbered(20);
    stc_dataset *dataset = must_open("a.jsonl", formatted(&translation_format));
    for (int first = 0; first < 20; first += 4) {
        stc_batch batch;
        must_succeed(stc_dataset_select(dataset, first, 4,
                                        &(stc_row_selector){select_odd_rows, NULL}, &batch));
        cr_assert_str_eq(batch.tensors[6].name, STC_FILLED_ROWS);
        for (int row = 0; row < 4; row++) {
            cr_expect_eq(*numbers_in(batch, 3, row), first + row + 1);
            cr_expect_eq(*numbers_in(batch, 4, row), 5 + (first + row) % 3);
            cr_expect_eq(((const bool *)batch.tensors[6].data)[row], row % 2);
            cr_expect(row % 2 == 0 || number_of(batch, row) == first + row);
        }
    }
}

static const char pairs[] = "{'good': 'a', 'bad': 'bcd'}\n"
                            "{'good': 'efgh', 'bad': 'ij'}\n"
                            "{'good': 'k', 'bad': 'l'}\n";

Test(format_rows, the_facts_count_rows_and_their_documents) {
    put_json("a.jsonl", pairs);
    stc_dataset_options options = formatted(&preference_format);
    stc_dataset *dataset = must_open("a.jsonl", options);
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    cr_expect(facts.rows == 3 && facts.records == 3 && facts.documents == 6 && facts.tokens == 12);
    cr_expect(facts.row_length == 4 && facts.widths.of[0] == 6 && facts.has_positions);
    cr_expect_str_eq(facts.longest_record, "a.jsonl, line 2");
    stc_row_statistics rows = facts.row_statistics;
    cr_expect(rows.mean_length == 4 && rows.mean_targets == 4 && rows.most_documents == 2);
    cr_expect_eq(rows.document_length, (1 + 9 + 16 + 4 + 1 + 1) / 12.0);

    stc_batch_tensor tensors[STC_MOST_ROW_TENSORS];
    stc_batch planned = stc_record_format_example(&preference_format, 2, facts.widths, tensors);
    stc_batch example = stc_dataset_example(dataset, 2);
    cr_assert(planned.count == 5 && example.count == 5);
    cr_expect(stc_type_equal(planned.tensors[2].type, STC_TYPE(STC_F32, 2)));
    cr_expect(stc_type_equal(example.tensors[4].type, STC_TYPE(STC_I32, 2, 6)));
    must_refuse(stc_dataset_read_tokens(dataset, 0, 1, &(int32_t){0}), "no plain run of tokens");
    must_refuse(stc_dataset_write_tokens(dataset, "a.bin"), "no plain run of tokens");
}

Test(format_rows, sources_have_statistics_of_their_own) {
    stc_record_format format = translation_format;
    format.tensors[1].lengths = STC_SOURCE_LENGTHS;
    put_json("a.jsonl", "{'source': 'a', 'target': 'bc'} {'source': 'a', 'target': 'bcdefghi'}");
    stc_row_statistics rows =
        stc_dataset_describe(must_open("a.jsonl", formatted(&format))).row_statistics;
    cr_expect(rows.mean_length == 1 && rows.mean_source_length == 5 && rows.source_deviation == 3);
}

Test(format_rows, the_row_length_that_was_found_gives_the_same_rows) {
    const char *records = "{'source': 'ab', 'target': 'cdefg'}";
    stc_dataset_options options = formatted(&translation_format);
    const char *found = spelled_rows("a.jsonl", records, options);
    options.row_length = stc_dataset_describe(must_open("a.jsonl", options)).row_length;
    cr_expect_eq(options.row_length, 5);
    cr_expect_str_eq(spelled_rows("a.jsonl", records, options), found);
}

Test(format_rows, the_fingerprint_sees_every_tensor_and_bound) {
    static const char *const records[] = {
        "{'source': 'ab', 'target': 'c'}", "{'source': 'a', 'target': 'bc'}",
        "{'source': 'ab', 'target': 'd'}", "{'good': 'ab', 'bad': 'c'}",
        "{'good': 'a', 'bad': 'bc'}",      "{'Review': 'a', 'stars': 1}",
        "{'Review': 'a', 'stars': 2}"};
    uint64_t digests[STC_COUNT(records)];
    for (int index = 0; index < STC_COUNT(records); index++) {
        put_json("a.jsonl", records[index]);
        digests[index] =
            fingerprint_of(must_open("a.jsonl", formatted(index < 3   ? &translation_format
                                                          : index < 5 ? &preference_format
                                                                      : &review_format)));
        for (int other = 0; other < index; other++)
            cr_expect_neq(digests[index], digests[other]);
    }
    put_json("a.csv", "stars,review\n2,a\n");
    cr_expect_eq(fingerprint_of(must_open("a.csv", formatted(&review_format))), digests[6]);
}

// ---- Computed tensors ----

static void expect_priors(stc_dataset *dataset, float added) {
    for (int64_t first = 0; first < 12; first += 2) {
        stc_batch batch = batch_of(dataset, first, 2);
        for (int64_t row = 0; row < 2; row++)
            cr_expect_eq(((const float *)batch.tensors[2].data)[row],
                         (float)*numbers_in(batch, 0, row) + added);
    }
}

Test(format_rows, a_computed_tensor_follows_its_row_through_the_shuffle) {
    put_json("a.jsonl", pairs);
    stc_dataset_options options = formatted(&preference_format);
    options.shuffle = true;
    stc_dataset *dataset = must_open("a.jsonl", options);
    uint64_t before = fingerprint_of(dataset);
    for (int64_t row = 0; row < 3; row++) {
        stc_batch batch;
        must_refuse(stc_dataset_batch(dataset, 0, 3, &batch), "has no 'prior' yet");
        must_succeed(stc_dataset_stored_batch(dataset, row, 1, &batch));
        cr_expect_eq(*numbers_in(batch, 0, 0), "aek"[row]);
        float prior = (float)*numbers_in(batch, 0, 0) + 0.5F;
        must_succeed(stc_dataset_set_computed(dataset, "prior", row, 1, &prior));
    }
    expect_priors(dataset, 0.5F);
    batch_of(dataset, 1, 2); // the rows from 3 on are then read ahead
    must_succeed(stc_dataset_set_computed(dataset, "prior", 0, 3, (float[]){'a', 'e', 'k'}));
    stc_batch ahead = batch_of(dataset, 3, 2);
    cr_expect_eq(*(const float *)ahead.tensors[2].data, (float)*numbers_in(ahead, 0, 0));
    expect_priors(dataset, 0);
    cr_expect_eq(fingerprint_of(dataset), before);

    must_refuse(stc_dataset_set_computed(dataset, "ids", 0, 1, &(float){0}), "no computed tensor");
    must_refuse(stc_dataset_set_computed(dataset, "prior", 1, 1, &(float){0}), "set in order");
    must_refuse(stc_dataset_set_computed(dataset, "prior", 3, 1, &(float){0}), "it has 3 of 3");
    stc_status status = stc_dataset_set_computed(dataset, "prior", 0, 1, &(float){INFINITY});
    cr_expect_eq(stc_status_code(status), STC_NOT_FINITE);
    stc_status_free(status);

    float priors[] = {1, 1, 1};
    priors[stc_dataset_row_number(dataset, 1)] = NAN;
    must_succeed(stc_dataset_set_computed(dataset, "prior", 0, 3, priors));
    batch_of(dataset, 0, 1);
    batch_of(dataset, 2, 1);
    must_refuse(stc_dataset_batch(dataset, 1, 1, &ahead), "has no 'prior' yet");
}

// ---- Visiting ----

typedef struct notes {
    char text[64];
    size_t most;
} notes;

static bool note_label(stc_record *record, void *context) {
    notes *seen = context;
    size_t length = strlen(seen->text);
    if (stc_record_has_number(record, "label"))
        snprintf(seen->text + length, sizeof seen->text - length, "%g",
                 stc_record_number(record, "label"));
    else
        snprintf(seen->text + length, sizeof seen->text - length, "<%s>",
                 stc_record_text(record, "label", NULL));
    return strlen(seen->text) < seen->most;
}

static stc_status visit_folder(stc_dataset_options options, notes *seen) {
    return stc_dataset_visit((const char *[]){"set"}, 1, &options, note_label, seen);
}

Test(format_rows, a_visitor_sees_the_records_of_the_chosen_split_in_order) {
    put_text("set/train-0.txt", "Plain text");
    put_json("set/train-1.jsonl", "{'label': 1}\n{'label': '2'}\n");
    put_json("set/train-2.csv", "text,label\na,3\nb,x\n");
    put_json("set/test.jsonl", "{'label': 4}\n{'label': [5]}\n{'label'");
    notes all = {.most = 60}, held_out = all, first = {.most = 1};
    must_succeed(visit_folder((stc_dataset_options){0}, &all));
    cr_expect_str_eq(all.text, "1<2>3<x>");
    must_succeed(visit_folder((stc_dataset_options){.held_out = true}, &first));
    cr_expect_str_eq(first.text, "4");
    must_refuse(visit_folder((stc_dataset_options){.held_out = true}, &held_out),
                "set/test.jsonl, line 2: \"label\" must be a string, but is an array");
    must_refuse(visit_folder((stc_dataset_options){.format = &review_format}, &all),
                "train-1.jsonl, line 1: the record has \"label\", but needs \"Review\"");
}

// Mixing components by their weights.
#include "io/data/formats/toy_formats.h"
#include "io/data/mixture/blend.h"
#include "io/data/mixture/numbered.h"

#include <math.h>

DATA_SUITE(weights);

Test(weights, keep_every_source_within_a_few_turns_of_its_share) {
    for (uint64_t round = 0; round < 12; round++) {
        int count = round ? 2 + (int)round : STC_MOST_COMPONENTS;
        double weights[STC_MOST_COMPONENTS], total = 0;
        int64_t turns[STC_MOST_COMPONENTS] = {0}, wrong = 0;
        for (int index = 0; index < count; index++)
            total += weights[index] = exp(5 * stc_random_uniform(round, (uint64_t)index));
        stc_blend blend;
        must_succeed(stc_blend_init(&blend, weights, count));
        for (int64_t place = 0; place < 20000; place++) {
            stc_turn turn = stc_blend_turn(&blend, place);
            wrong += turn.number != turns[turn.component]++;
            wrong +=
                fabs((double)turn.number - (double)place * weights[turn.component] / total) > 4;
            wrong += place >= stc_blend_places_for(&blend, turn.component, turn.number + 1);
        }
        cr_expect_eq(wrong, 0);
    }
}

static int record_at(stc_dataset *dataset, int64_t place) {
    return *(const int32_t *)batch_of(dataset, place, 1).tensors[0].data / RECORD_IDS;
}

Test(weights, repeat_a_source_only_once_it_is_used_up_and_then_in_another_order) {
    enum { SMALL = 6, LARGE = 30, PLACES = 240 };
    put_numbered_records("b.jsonl", 0, SMALL, 4);
    put_numbered_records("a.jsonl", SMALL, LARGE, 9);
    stc_dataset_options options = {.shuffle = true, .weights = (double[]){3, 1}};
    stc_dataset *dataset = must_open("b.jsonl a.jsonl", options);
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    cr_expect(facts.rows == SMALL + LARGE && facts.component_count == 2);
    cr_expect(facts.components[0].rows == SMALL && facts.components[0].share == 0.75);
    int seen[SMALL + LARGE] = {0}, order[2][PLACES] = {0}, turns[2] = {0};
    for (int place = 0; place < PLACES; place++) {
        int record = record_at(dataset, place), component = record >= SMALL;
        cr_expect_eq(stc_dataset_row_number(dataset, place), record);
        cr_expect_eq(stc_dataset_is_repeat(dataset, place), seen[record] > 0);
        cr_expect(seen[record] || place < facts.places_for_all_rows);
        cr_expect_eq(seen[record]++, turns[component] / (component ? LARGE : SMALL));
        order[component][turns[component]++] = record;
        cr_expect(place % 4 < 3 || turns[0] == 3 * turns[1]);
    }
    cr_expect(memcmp(order[1], order[1] + LARGE, LARGE * sizeof(int)) != 0);

    options.shuffle = false;
    dataset = must_open("b.jsonl a.jsonl", options);
    const int in_order[] = {0, 1, SMALL, 2, 3, 4, SMALL + 1, 5, 0};
    for (int place = 0; place < STC_COUNT(in_order); place++)
        cr_expect_eq(record_at(dataset, place), in_order[place]);
}

// Lengths of 1 and 2 are usual, and the one long row is rare only while it is seldom taken.
Test(weights, count_in_the_statistics_as_the_batches_do) {
    put_numbered_records("a.jsonl", 0, 40, 3);
    put_numbered_records("long.jsonl", 41, 1, 13);
    put_numbered_tokens("a.bin", 1000, 27);
    stc_dataset *dataset = must_open("a.jsonl long.jsonl a.bin",
                                     (stc_dataset_options){1, 12, .weights = (double[]){2, 1, 1}});
    double lengths = 0, squares = 0;
    for (int place = 0; place < 240; place++) {
        double length = *(const int32_t *)batch_of(dataset, place, 1).tensors[2].data;
        lengths += length / 240;
        squares += length * length / 240;
    }
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    cr_expect_float_eq(facts.row_statistics.mean_length, lengths, 1e-6);
    cr_expect_float_eq(facts.row_statistics.length_deviation, sqrt(squares - lengths * lengths),
                       1e-6);
    cr_expect_eq(facts.usual_row_length, 0);
    stc_dataset_options seldom = {.weights = (double[]){50, 1}};
    cr_expect_eq(stc_dataset_describe(must_open("a.jsonl long.jsonl", seldom)).usual_row_length, 2);
}

Test(weights, pack_each_source_by_itself) {
    put_text("a.jsonl", "{\"input_ids\": [1, 2]} {\"input_ids\": [3, 4]}");
    put_text("b.jsonl", "{\"input_ids\": [5, 6]}");
    stc_dataset_options options = {2, 4, .pack = true, .weights = (double[]){1, 1}};
    cr_expect_str_eq(rows_of(must_open("a.jsonl b.jsonl", options)), "1 3 > 2 4 @ 0 0 | 5 > 6 @ 0");
}

Test(weights, give_a_format_the_rows_that_it_has_without_them) {
    put_json("a.jsonl", "{'source': 'abcde', 'target': 'f', 'id': 1}");
    put_json("b.jsonl", "{'source': 'g', 'target': 'hijk', 'id': 2}");
    stc_dataset_options options = formatted(&translation_format);
    const char *plain = spelled(batch_of(must_open("a.jsonl b.jsonl", options), 0, 2));
    options.weights = (double[]){1, 1};
    stc_dataset *dataset = must_open("a.jsonl b.jsonl", options);
    cr_expect_str_eq(spelled(batch_of(dataset, 0, 2)), plain);
    cr_expect_str_eq(joined(stc_dataset_describe(dataset).ignored_keys), "\"id\"");
}

Test(weights, that_make_no_sense_are_refused) {
    put_numbered_records("a.jsonl", 0, 4, 5);
    put_numbered_records("b.jsonl", 4, 4, 5);
    must_refuse(
        try_to_open("a.jsonl b.jsonl", (stc_dataset_options){.weights = (double[]){1, NAN}}),
        "must be above 0");
    must_refuse(
        try_to_open("a.jsonl b.jsonl", (stc_dataset_options){.weights = (double[]){1, 1e-7}}),
        "less than a millionth");
    stc_dataset_options options = {.held_out_paths = (const char *[]){"b.jsonl"},
                                   .held_out_path_count = 1,
                                   .weights = (double[]){1, 1}};
    must_refuse(try_to_open("a.jsonl b.jsonl", options),
                "b.jsonl has a weight, but all of it is held");
    must_refuse(stc_blend_init(&(stc_blend){0}, NULL, STC_MOST_COMPONENTS + 1), "at most 256");
}

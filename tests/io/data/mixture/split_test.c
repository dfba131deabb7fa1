// Holding out a part of the data.
#include "io/data/cache/cached.h"
#include "io/data/files/listing.h"
#include "io/data/formats/toy_formats.h"
#include "io/data/mixture/numbered.h"

#include <sys/stat.h>

DATA_SUITE(split);

enum { MOST_IDS = 1 << 17, TRAINED = 1, HELD = 2 };

// For each token, the sides whose rows have it as an input or a target.
typedef struct sides {
    uint8_t of[MOST_IDS];
    int64_t rows[HELD + 1];
} sides;

// Every place up to that of the last new row is read, and its statistics are counted anew.
static void mark(stc_dataset *dataset, int side, sides *found) {
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    int64_t lengths = 0;
    for (int64_t place = 0; place < facts.places_for_all_rows; place++) {
        stc_batch batch = batch_of(dataset, place, 1);
        const int32_t *inputs = batch.tensors[0].data, *targets = batch.tensors[1].data;
        int32_t length = *(const int32_t *)batch.tensors[2].data;
        lengths += length;
        for (int at = 0; at < length; at++) {
            found->of[inputs[at]] |= (uint8_t)side;
            found->of[targets[at]] |= (uint8_t)side;
        }
    }
    found->rows[side] = facts.rows;
    if (facts.component_count)
        return;
    cr_expect_float_eq(facts.row_statistics.mean_length, (double)lengths / (double)facts.rows,
                       1e-9);
    cr_expect_float_eq(facts.row_statistics.mean_targets, facts.row_statistics.mean_length, 1e-9);
}

static void expect_tokens(const stc_dataset *dataset, int side, const sides *found) {
    const int32_t *ids = ids_of(dataset);
    int64_t tokens = stc_dataset_describe(dataset).tokens, marked = 0, wrong = 0;
    for (int id = 0; id < MOST_IDS; id++)
        marked += found->of[id] == side;
    for (int64_t at = 0; at < tokens; at++)
        wrong += found->of[ids[at]] != side;
    cr_expect(tokens == marked && !wrong);
    int32_t middle[3];
    must_succeed(stc_dataset_read_tokens(dataset, tokens / 2, 3, middle));
    cr_expect_arr_eq(middle, ids + tokens / 2, sizeof middle);
}

// The training side is closed first.
static const sides *split(const char *first, const char *second, stc_dataset_options options) {
    sides *found = scratch_keep(calloc(1, sizeof *found));
    stc_dataset *trained = NULL, *held = NULL;
    options.shuffle = true;
    must_succeed(
        stc_dataset_open((const char *[]){first, second}, second ? 2 : 1, &options, &trained));
    must_succeed(stc_dataset_open_held_out(trained, &held));
    mark(trained, TRAINED, found);
    expect_tokens(trained, TRAINED, found);
    stc_dataset_close(trained);
    mark(held, HELD, found);
    expect_tokens(held, HELD, found);
    stc_dataset_close(held);
    cr_expect(!memchr(found->of, TRAINED | HELD, MOST_IDS));
    return found;
}

static int count_of(const sides *found, int side, int step) {
    int count = 0;
    for (int id = 0; id < MOST_IDS; id += step)
        count += found->of[id] == side;
    return count;
}

// No token that both have is on different sides.
static bool agree(const sides *one, const sides *other) {
    for (int id = 0; id < MOST_IDS; id++)
        if ((one->of[id] | other->of[id]) == (TRAINED | HELD))
            return false;
    return true;
}

Test(split, holds_out_whole_records_whatever_becomes_of_them_in_rows) {
    put_numbered_records("a.jsonl", 0, 101, 14);
    const sides *plain = split("a.jsonl", NULL, (stc_dataset_options){.val_split = 0.1});
    cr_expect(plain->rows[HELD] == 11 && plain->rows[TRAINED] == 90);
    for (stc_overlong way = 0; way <= STC_OVERLONG_SPLIT; way++) {
        stc_dataset_options options = {.overlong = way, .val_split = 11};
        options.row_length = way == STC_OVERLONG_ERROR ? 20 : 6;
        cr_expect(agree(plain, split("a.jsonl", NULL, options)));
        options.pack = true;
        cr_expect(agree(plain, split("a.jsonl", NULL, options)));
    }
    cr_expect(
        !agree(plain, split("a.jsonl", NULL, (stc_dataset_options){.val_split = 11, .seed = 1})));
}

Test(split, gives_every_record_the_same_chance) {
    enum { RECORDS = 12, SEEDS = 120 };
    put_numbered_records("a.jsonl", 0, RECORDS, 2);
    int held[RECORDS] = {0};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        stc_dataset *dataset = NULL;
        stc_dataset_options options = {3, .seed = seed, .held_out = true, .val_split = 0.25};
        must_succeed(stc_dataset_open((const char *[]){"a.jsonl"}, 1, &options, &dataset));
        const int32_t *inputs = batch_of(dataset, 0, 3).tensors[0].data;
        for (int row = 0; row < 3; row++)
            held[inputs[row] / RECORD_IDS]++;
        stc_dataset_close(dataset);
    }
    for (int record = 0; record < RECORDS; record++) // 30, with a deviation of 4.7
        cr_expect(held[record] > 12 && held[record] < 48, "%d", held[record]);
}

Test(split, holds_out_spans_of_a_stream_whatever_the_length_of_its_rows) {
    put_numbered_tokens("a.bin", 0, 100000);
    const sides *wide = split("a.bin", NULL, (stc_dataset_options){.val_split = 0.5});
    cr_expect(count_of(wide, HELD, 1) == 50000 && count_of(wide, TRAINED, 1) == 50000);
    int spans = 0;
    for (int id = 1; id < MOST_IDS; id++)
        spans += wide->of[id] != HELD && wide->of[id - 1] == HELD;
    cr_expect_eq(spans, 3);
    cr_expect(agree(wide, split("a.bin", NULL, (stc_dataset_options){1, 333, .val_split = 0.5})));
    cr_expect_eq(split("a.bin", NULL, (stc_dataset_options){.val_split = 40})->rows[HELD], 40);
}

// A - for each byte that is not among the tokens.
static const char *letters_of(const stc_dataset *dataset) {
    char *letters = scratch_keep(calloc(128 + 1, 1));
    const int32_t *ids = ids_of(dataset);
    memset(letters, '-', 128);
    for (int64_t at = 0; at < stc_dataset_describe(dataset).tokens; at++)
        if (ids[at] < 128)
            letters[ids[at]] = (char)ids[at];
    return letters;
}

Test(split, is_the_same_with_weights_and_no_repeat_trains_on_it) {
    put_numbered_records("a.jsonl", 0, 40, 9);
    put_numbered_records("b.jsonl", 40, 7, 9);
    put_numbered_tokens("a.bin", 0, 300);
    put_numbered_tokens("b.bin", 1000, 400);
    const char *pairs[][2] = {{"b.jsonl", "a.jsonl"}, {"b.bin", "a.bin"}, {"b.bin", "a.jsonl"}};
    for (int index = 0; index < STC_COUNT(pairs); index++) {
        stc_dataset_options options = {1, 16, .val_split = 0.3};
        const sides *plain = split(pairs[index][0], pairs[index][1], options);
        options.weights = (double[]){5, 1};
        cr_expect(agree(plain, split(pairs[index][0], pairs[index][1], options)));
    }

    // An end-of-text token lies between texts only where they are one component.
    put_text("a.txt", "abcdefghijklmnopqrstuvwxyz");
    put_text("b.txt", "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    for (uint64_t seed = 0; seed < 4; seed++) {
        stc_dataset_options options = chatting();
        options.seed = seed;
        options.val_split = 0.1;
        options.held_out = true;
        const char *joined_up = letters_of(must_open("a.txt b.txt", options));
        options.weights = (double[]){1, 1};
        cr_expect_str_eq(letters_of(must_open("b.txt a.txt", options)), joined_up);
    }
}

Test(split, of_a_format_has_the_rows_of_its_records_alone) {
    const char *first = "{'source': 'abcde', 'target': 'f'}",
               *second = "{'source': 'g', 'target': 'hi'}";
    char both[128];
    snprintf(both, sizeof both, "%s %s", first, second);
    put_json("a.jsonl", both);
    stc_dataset_options options = formatted(&translation_format);
    int64_t tokens = stc_dataset_describe(must_open("a.jsonl", options)).tokens;
    options.val_split = 1;
    stc_dataset_facts trained = stc_dataset_describe(must_open("a.jsonl", options));
    options.held_out = true;
    stc_dataset_facts held = stc_dataset_describe(must_open("a.jsonl", options));
    cr_expect(trained.rows == 1 && held.rows == 1 && trained.tokens + held.tokens == tokens);
    cr_expect_neq(trained.tokens, held.tokens);
    cr_expect_arr_eq(&trained.widths, &held.widths, sizeof held.widths);
}

Test(split, is_the_same_from_a_cache_that_was_filled_without_it) {
    put_padded("a.jsonl", "{'text': 'ab'} {'text': 'far too long'} {'text': 'cd'} {'text': 'ef'}");
    put_padded("b.jsonl", "{'text': 'gh'} {'text': 'ij'} {'text': 'kl'} {'text': 'too long too'}");
    stc_dataset_options options = caching();
    options.row_length = 4;
    options.overlong = STC_OVERLONG_DROP;
    cr_expect(!is_hit("a.jsonl", options) && !is_hit("b.jsonl", options));
    options.val_split = 2;
    options.weights = (double[]){2, 1};
    options.shuffle = true;
    cr_expect(is_hit("b.jsonl a.jsonl", options));
}

Test(split, frames_and_masks_both_sides_of_a_masked_models_stream) {
    put_text("a.txt", "a b c a b c a b c a b c a b c a b c a b");
    stc_dataset_options options = {1, 6, .tokenizer = wordpiece_tokenizer(), .masked = true};
    int64_t tokens = stc_dataset_describe(must_open("a.txt", options)).tokens, inputs = 0;
    options.val_split = 2;
    for (int side = 0; side < 2; side++) {
        options.held_out = side;
        stc_dataset *dataset = must_open("a.txt", options);
        int64_t rows = stc_dataset_describe(dataset).rows;
        for (int64_t row = 0; row < rows; row++)
            inputs += *(const int32_t *)batch_of(dataset, row, 1).tensors[2].data - 2;
        cr_expect(!side || rows == 2);
    }
    cr_expect_eq(inputs, tokens);
}

// The cache keeps a task's labels under the contents of the files that are listed.
Test(split, of_a_folder_lists_its_training_files_for_both_sides) {
    cr_assert_eq(mkdir("set", 0777), 0);
    put_numbered_records("set/train.jsonl", 0, 4, 5);
    put_numbered_records("set/validation.jsonl", 4, 4, 5);
    stc_dataset_options options = {.val_split = 1, .held_out = true};
    stc_heap heap = {0};
    stc_listing listing;
    must_succeed(stc_list_files(&heap, (const char *[]){"set"}, 1, &options, &listing));
    cr_expect(listing.files.count == 1 && strcmp(listing.files.items[0], "set/train.jsonl") == 0);
    stc_heap_clear(&heap);
}

Test(split, is_part_of_the_fingerprint) {
    put_numbered_records("a.jsonl", 0, 20, 5);
    const struct {
        double size;
        uint64_t seed;
        bool held_out;
    } ways[] = {{0, 0, false}, {2, 0, false}, {3, 0, false}, {2, 1, false}, {2, 0, true}};
    uint64_t digests[STC_COUNT(ways)];
    for (int index = 0; index < STC_COUNT(ways); index++) {
        stc_dataset_options options = {.val_split = ways[index].size,
                                       .seed = ways[index].seed,
                                       .held_out = ways[index].held_out};
        must_succeed(stc_dataset_fingerprint(must_open("a.jsonl", options), &digests[index]));
        for (int earlier = 0; earlier < index; earlier++)
            cr_expect_neq(digests[earlier], digests[index]);
    }
}

// Under weights the rows are in the order of the paths, but the split counts in that of the names.
Test(split, that_a_files_new_name_moves_has_another_fingerprint) {
    put_numbered_records("a.jsonl", 0, 20, 5);
    put_numbered_records("m.jsonl", 20, 13, 5);
    put_numbered_records("z.jsonl", 0, 20, 5);
    put_numbered_tokens("a.bin", 0, 300);
    put_numbered_tokens("m.bin", 1000, 170);
    put_numbered_tokens("z.bin", 0, 300);
    const char *paths[][2] = {{"a.jsonl m.jsonl", "z.jsonl m.jsonl"},
                              {"a.bin m.bin", "z.bin m.bin"}};
    for (int index = 0; index < 2 * STC_COUNT(paths); index++) {
        stc_dataset_options options = {1, 16, .val_split = index % 2 ? 0.2 : 0,
                                       .weights = (double[]){1, 1}};
        uint64_t digests[2];
        for (int name = 0; name < 2; name++)
            must_succeed(stc_dataset_fingerprint(must_open(paths[index / 2][name], options),
                                                 &digests[name]));
        cr_expect_eq(digests[0] != digests[1], options.val_split > 0);
    }
}

Test(split, that_leaves_a_side_empty_or_could_leak_is_refused) {
    put_numbered_records("a.jsonl", 0, 4, 5);
    put_numbered_tokens("a.bin", 0, 10);
    must_refuse(try_to_open("a.jsonl", (stc_dataset_options){.val_split = 4}), "4 of 4 records");
    must_refuse(try_to_open("a.jsonl", (stc_dataset_options){.val_split = 0.9}),
                "nothing to train");
    must_refuse(try_to_open("a.jsonl", (stc_dataset_options){.val_split = 1.5}), "a whole count");
    must_refuse(try_to_open("a.bin", (stc_dataset_options){.val_split = 0.05, .held_out = true}),
                "nothing to score");
    must_refuse(try_to_open("a.jsonl ./a.jsonl", (stc_dataset_options){.val_split = 1}),
                "a.jsonl is named twice");
    must_refuse(stc_dataset_open_held_out(must_open("a.jsonl", (stc_dataset_options){0}),
                                          &(stc_dataset *){NULL}),
                "holds nothing out");
}

#include "io/scratch.h"

#include "io/data/shuffle.h"

#include <sys/stat.h>

SCRATCH_SUITE(dataset);

static stc_dataset *open_one(const char *path, stc_dataset_options options) {
    stc_dataset *dataset = NULL;
    must_succeed(stc_dataset_open(&path, 1, &options, &dataset));
    return dataset;
}

static stc_batch batch_of(stc_dataset *dataset, int64_t first, int64_t rows) {
    stc_batch batch;
    must_succeed(stc_dataset_batch(dataset, first, rows, &batch));
    return batch;
}

// The whole token stream, put together again from rows of 5.
static const char *stream_of(const char *const *paths, int count) {
    stc_dataset *dataset = NULL;
    stc_dataset_options options = {.row_length = 5, .batch_rows = 1};
    must_succeed(stc_dataset_open(paths, count, &options, &dataset));
    char *text = scratch_keep(calloc((size_t)stc_dataset_targets(dataset) + 2, 1));
    for (int64_t row = 0; row < stc_dataset_rows(dataset); row++) {
        stc_batch batch = batch_of(dataset, row, 1);
        const int32_t *inputs = batch.tensors[0].data;
        const int32_t *targets = batch.tensors[1].data;
        for (int at = 0; at < 5 && targets[at] != STC_IGNORE; at++) {
            text[row * 5 + at] = (char)inputs[at];
            text[row * 5 + at + 1] = (char)targets[at];
        }
    }
    stc_dataset_close(dataset);
    return text;
}

Test(dataset, rows_overlap_by_one_token_and_the_tail_is_padded) {
    put_text("a.txt", "abcdefgh");
    stc_dataset *dataset =
        open_one("a.txt", (stc_dataset_options){.row_length = 3, .batch_rows = 4});
    cr_expect_eq(stc_dataset_rows(dataset), 3);
    cr_expect_eq(stc_dataset_targets(dataset), 7);

    stc_batch batch = batch_of(dataset, 1, 3); // runs on into the second epoch
    const int32_t inputs[] = {'d', 'e', 'f', 'g', 0, 0, 'a', 'b', 'c'};
    const int32_t targets[] = {'e', 'f', 'g', 'h', STC_IGNORE, STC_IGNORE, 'b', 'c', 'd'};
    cr_expect(stc_type_equal(batch.tensors[0].type, STC_TYPE(STC_I32, 3, 3)));
    cr_expect_arr_eq(batch.tensors[0].data, inputs, sizeof inputs);
    cr_expect_arr_eq(batch.tensors[1].data, targets, sizeof targets);
    must_refuse(stc_dataset_batch(dataset, 0, 5, &batch), "1 to 4");
    stc_dataset_close(dataset);
}

Test(dataset, has_no_row_without_a_target) {
    put_text("a.txt", "abcdefg");
    stc_dataset *dataset =
        open_one("a.txt", (stc_dataset_options){.row_length = 3, .batch_rows = 1});
    cr_expect_eq(stc_dataset_rows(dataset), 2);
    stc_dataset_close(dataset);
}

Test(dataset, joins_files_in_name_order_and_passes_over_hidden_ones) {
    put_text("in/b.txt", "B");
    put_text("in/a.md", "first file ");
    put_text("in/c/deep.TXT", " deep");
    put_text("in/.DS_Store", "hidden");
    put_text("last", " last");
    cr_expect_str_eq(stream_of((const char *[]){"last", "in"}, 2), "first file B deep last");
}

typedef struct sample {
    const char *bytes;
    size_t size;
} sample;

#define SAMPLE(literal)                                                                            \
    { literal, sizeof(literal) - 1 }

Test(dataset, every_ordinary_spelling_gives_the_clean_text) {
    static const sample spellings[] = {
        SAMPLE("z\né€😀\n"),
        SAMPLE("\xef\xbb\xbfz\né€😀\n"),
        SAMPLE("z\r\né€😀\r\n"),
        SAMPLE("z\r\né€😀\n"),
        SAMPLE("z\ré€😀\r"),
        SAMPLE("\xff\xfez\0\r\0\n\0\xe9\0\xac\x20\x3d\xd8\0\xde\r\0\n\0"),
        SAMPLE("\xfe\xff\0z\0\n\0\xe9\x20\xac\xd8\x3d\xde\0\0\n"),
    };
    for (int index = 0; index < STC_COUNT(spellings); index++) {
        put_bytes("a.txt", spellings[index].bytes, spellings[index].size);
        cr_expect_str_eq(stream_of((const char *[]){"a.txt"}, 1), "z\né€😀\n", "spelling %d", index);
    }
}

Test(dataset, maps_a_large_clean_file_and_still_cleans_any_other) {
    put_text("clean.txt", "%40000s\rx\n", "end");
    put_text("windows.txt", "\xef\xbb\xbf%40000s\rx\r\n", "end");
    const char *clean = contents_of("clean.txt", NULL);
    cr_expect_str_eq(stream_of((const char *[]){"clean.txt"}, 1), clean);
    cr_expect_str_eq(stream_of((const char *[]){"windows.txt"}, 1), clean);

    // Only a mapping sees a change to the file.
    stc_dataset *dataset =
        open_one("clean.txt", (stc_dataset_options){.row_length = 1, .batch_rows = 1});
    put_text("clean.txt", "%-40003s", "!");
    cr_expect_eq(*(const int32_t *)batch_of(dataset, 0, 1).tensors[0].data, '!');
    stc_dataset_close(dataset);
}

static void must_refuse_path(const char *path, const char *cause) {
    stc_dataset *dataset = NULL;
    stc_dataset_options options = {.row_length = 4, .batch_rows = 1, .vocabulary = 128};
    stc_status status = stc_dataset_open(&path, 1, &options, &dataset);
    cr_expect(strstr(stc_status_message(status), path), "no refusal names %s", path);
    must_refuse(status, cause);
}

Test(dataset, refuses_what_is_not_text_by_name) {
    static const struct {
        const char *path;
        sample contents;
        const char *cause;
    } files[] = {
        {"empty.txt", SAMPLE(""), "is empty"},
        {"mark.txt", SAMPLE("\xef\xbb\xbf"), "is empty"},
        {"one.txt", SAMPLE("x"), "single token"},
        {"pointer.txt", SAMPLE("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
        {"packed.txt", SAMPLE("\x1f\x8b\x08\0"), "gzip"},
        {"table", SAMPLE("PAR1\x15\x04"), "Parquet"},
        {"a.pkl", SAMPLE("\x80\x04\x95"), "pickle"},
        {"a.pt", SAMPLE("PK\x03\x04"), "pickle"},
        {"a.JSONL", SAMPLE("{\"text\": \"a\"}\n"), "does not read JSON Lines"},
        {"a.json", SAMPLE("[]"), "does not read JSON"},
        {"a.bin", SAMPLE("abcd"), "does not read token files"},
        {"unmarked.txt", SAMPLE("a\0b\0"), "zero byte at offset 1"},
        {"utf32.txt", SAMPLE("\xff\xfe\0\0z\0\0\0"), "UTF-32"},
        {"cut.txt", SAMPLE("\xff\xfez\0z"), "ends within a character"},
        {"half.txt", SAMPLE("\xff\xfez\0\x3d\xd8"), "half a UTF-16 character at byte 4"},
        {"wide.txt", SAMPLE("a\nb\né"), "line 3: byte 195 is outside"},
    };
    for (int index = 0; index < STC_COUNT(files); index++) {
        put_bytes(files[index].path, files[index].contents.bytes, files[index].contents.size);
        must_refuse_path(files[index].path, files[index].cause);
    }
    cr_assert(mkdir("bare", 0700) == 0 && mkfifo("pipe", 0600) == 0);
    must_refuse_path("bare", "holds no files");
    must_refuse_path("pipe", "is a pipe");
    must_refuse_path("nowhere.txt", "No such file");
}

// With one token in a row, a row is its letter.
static const char *order_of(uint64_t seed, int64_t epoch) {
    put_text("a.txt", "abcdefghijklmnopqrstuvwxyz.");
    stc_dataset *dataset = open_one(
        "a.txt",
        (stc_dataset_options){.row_length = 1, .batch_rows = 26, .shuffle = true, .seed = seed});
    const int32_t *inputs = batch_of(dataset, 26 * epoch, 26).tensors[0].data;
    char *letters = scratch_keep(calloc(27, 1));
    for (int row = 0; row < 26; row++)
        letters[row] = (char)inputs[row];
    stc_dataset_close(dataset);
    return letters;
}

Test(dataset, the_order_depends_on_the_seed_and_the_epoch_alone) {
    cr_expect_str_eq(order_of(7, 3), order_of(7, 3));
    cr_expect_str_neq(order_of(7, 3), order_of(7, 4));
    cr_expect_str_neq(order_of(7, 3), order_of(8, 3));
    cr_expect_eq(strspn("abcdefghijklmnopqrstuvwxyz", order_of(7, 3)), 26);
}

Test(dataset, a_shuffle_visits_every_row_once) {
    for (int64_t count = 1; count < 1100; count += 1 + count / 70) {
        bool seen[1100] = {0};
        bool all_new = true;
        for (int64_t index = 0; index < count && all_new; index++) {
            int64_t row = stc_shuffle((uint64_t)count, count, index);
            all_new = row >= 0 && row < count && !seen[row];
            seen[all_new ? row : 0] = true;
        }
        cr_assert(all_new, "of %d rows", (int)count);
    }
}

Test(dataset, a_shuffle_puts_each_row_in_each_place_about_equally_often) {
    int times[5][5] = {{0}};
    for (uint64_t key = 0; key < 10000; key++)
        for (int place = 0; place < 5; place++)
            times[place][stc_shuffle(key, 5, place)]++;
    for (int cell = 0; cell < 25; cell++) // the deviation of each count is 40
        cr_expect_leq(abs(times[cell / 5][cell % 5] - 2000), 160);
}

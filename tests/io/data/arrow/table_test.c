// Parquet and Arrow files, as Arrow's own writers make them of JSON Lines.
#include "io/data/cache/cached.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

DATA_SUITE(arrow);

static const char *const paths[] = {"a.parquet", "a.feather", "a.arrow"};

typedef struct writing {
    const char *codec, *rows_at_once, *repeats, *metadata;
} writing;

// Of a.jsonl.
static void write_as(const char *path, writing how) {
    pid_t child = fork();
    if (!child) {
        execl(WRITE_ARROW, WRITE_ARROW, "a.jsonl", path, how.codec ? how.codec : "uncompressed",
              how.rows_at_once ? how.rows_at_once : "2", how.repeats ? how.repeats : "1",
              how.metadata, (char *)NULL);
        _exit(127);
    }
    int status = -1;
    cr_assert(waitpid(child, &status, 0) == child && status == 0, "cannot write %s", path);
}

static stc_dataset_options as_bytes(void) {
    return (stc_dataset_options){.tokenizer = byte_tokenizer()};
}

static void must_refuse_named(const char *path, const char *cause) {
    char expected[256];
    snprintf(expected, sizeof expected, "%s%s", path, cause);
    must_refuse(try_to_open(path, as_bytes()), expected);
}

static void put_long_text(int letters) {
    char *text = scratch_keep(calloc(letters + 1, 1));
    put_text("a.jsonl", "{\"text\": \"%s\"}", (char *)memset(text, 'a', letters));
}

// ---- Records ----

static const char records[] =
    "{'messages': [{'role': 'user', 'content': 'a \\'b\\'\\n\\\\\\t\\u0001\\u0000é'},"
    " {'role': 'assistant', 'content': 'c', 'weight': 0}, {'role': 'user', 'content': 'a'},"
    " {'role': 'assistant', 'content': 'b'}], 'score': 0.5}\n"
    "{'text': 'a b c'}\n"
    "{'input_ids': [1, 2, 3], 'labels': [-100, -100, 3]}\n"
    "{'prompt': '', 'completion': '[1]', 'weight': 1.0}\n"
    "{'segments': [{'text': 'a', 'label': false}, {'text': 'b c', 'label': true}]}\n";

Test(arrow, each_format_and_codec_gives_the_rows_of_json_lines) {
    static const char *const cases[][2] = {
        {"a.parquet", "uncompressed"}, {"b.parquet", "snappy"}, {"c.parquet", "zstd"},
        {"a.feather", "lz4"},          {"a.arrow", "zstd"},     {"no-extension", "uncompressed"}};
    const char *expected = rows_in(records);
    for (int index = 0; index < STC_COUNT(cases); index++) {
        write_as(cases[index][0], (writing){.codec = cases[index][1]});
        stc_dataset *dataset = must_open(cases[index][0], chatting());
        cr_expect_str_eq(rows_of(dataset), expected, "of %s", cases[index][0]);
        cr_expect_str_eq(joined(stc_dataset_describe(dataset).ignored_keys), "\"score\"");
    }
}

Test(arrow, rows_keep_their_order_across_batches_and_windows) {
    FILE *file = fopen("a.jsonl", "w");
    cr_assert(file);
    for (int index = 0; index < 9000; index++)
        fprintf(file, "{\"text\": \"%d\", \"note\": \"%0*d\"}\n", index, 130, index);
    fclose(file);
    const char *expected = tokens_of(must_open("a.jsonl", as_bytes()));
    for (int index = 0; index < STC_COUNT(paths); index++) {
        write_as(paths[index], (writing){"zstd", .rows_at_once = "4000"});
        cr_expect(strcmp(tokens_of(must_open(paths[index], as_bytes())), expected) == 0);
    }
}

Test(arrow, an_error_names_the_file_and_the_row) {
    put_json("a.jsonl", "{'text': 'a'} \n{'text': 'b'} \n{'text': 'c'} \n{'other': 'd'}");
    for (int index = 0; index < STC_COUNT(paths); index++) {
        write_as(paths[index], (writing){0});
        must_refuse_named(paths[index], ", row 4: the record has \"text\" (null), \"other\"");
    }
}

// Arrow takes these strings for timestamps.
Test(arrow, a_value_that_json_lacks_is_ignored_or_refused_as_its_key_is) {
    put_json("a.jsonl", "{'prompt': 'a', 'completion': 'b', 'when': '1784-08-02'}");
    write_as("a.parquet", (writing){0});
    cr_expect_str_eq(joined(stc_dataset_describe(must_open("a.parquet", as_bytes())).ignored_keys),
                     "\"when\"");
    put_json("a.jsonl", "{'prompt': 'a', 'completion': 'b'}\n"
                        "{'prompt': 'a', 'completion': 'b', 'image': '1784-08-02'}");
    write_as("b.parquet", (writing){0});
    must_refuse_named("b.parquet", ", row 2: it has \"image\"");
    put_json("a.jsonl", "{'text': '1784-08-02'}");
    write_as("c.parquet", (writing){0});
    must_refuse_named("c.parquet", ", row 1: \"text\" holds a value of the type timestamp");
}

static bool check_classes(stc_record *record, void *visits) {
    cr_expect_eq(stc_record_number(record, "label"), 1);
    cr_expect_str_eq(stc_record_class_name(record, "label", 1), "early");
    cr_expect_null(stc_record_class_name(record, "label", 2));
    cr_expect_null(stc_record_class_name(record, "label", -1));
    cr_expect_null(stc_record_class_name(record, "text", 0));
    ++*(int *)visits;
    return true;
}

Test(arrow, a_class_label_stays_an_index_and_has_its_names) {
    put_json("a.jsonl", "{'text': 'a', 'label': 1}");
    int visits = 0;
    for (int index = 0; index < STC_COUNT(paths); index++)
        write_as(paths[index],
                 (writing){.metadata = "{\"info\": {\"features\": {\"label\": {\"_type\": "
                                       "\"ClassLabel\", \"names\": [\"late\", \"early\"]}}}}"});
    stc_dataset_options options = as_bytes();
    must_succeed(stc_dataset_visit(paths, STC_COUNT(paths), &options, check_classes, &visits));
    cr_expect_eq(visits, STC_COUNT(paths));
}

Test(arrow, a_shard_may_be_empty_but_not_the_only_file) {
    put_json("a.jsonl", "{'text': 'ab'}");
    write_as("full.parquet", (writing){0});
    for (int index = 0; index < STC_COUNT(paths); index++) {
        write_as(paths[index], (writing){.repeats = "0"});
        must_refuse_named(paths[index], " holds no records");
    }
    cr_expect_eq(stc_dataset_describe(must_open("a.parquet full.parquet", as_bytes())).rows, 1);
}

// ---- Bad files ----

Test(arrow, a_file_that_is_cut_off_anywhere_is_refused) {
    put_json("a.jsonl", "{'text': 'a'}\n{'text': 'b'}\n{'text': 'c'}");
    for (int index = 0; index < STC_COUNT(paths); index++) {
        write_as(paths[index], (writing){0});
        size_t size = 0;
        contents_of(paths[index], &size);
        while (--size >= 6) {
            cr_assert_eq(truncate(paths[index], (off_t)size), 0);
            must_refuse_named(paths[index], " is cut off");
        }
    }
}

Test(arrow, a_stream_is_whole_only_with_its_own_marker_at_the_end) {
    put_json("a.jsonl", "{'text': 'a', 'last': 4294967295}"); // whose bytes are the marker's
    write_as("a.arrow", (writing){0});
    size_t size = 0;
    const char *bytes = contents_of("a.arrow", &size);
    cr_assert_eq(memcmp(bytes + size - 16, bytes + size - 8, 8), 0);
    put_bytes("cut.arrow", bytes, size - 8);
    must_refuse_named("cut.arrow", " is cut off");

    char *twice = scratch_keep(malloc(2 * size));
    memcpy(mempcpy(twice, bytes, size), bytes, size);
    put_bytes("joined.arrow", twice, 2 * size);
    must_refuse_named("joined.arrow", " goes on after the end");
}

static bool read_on(stc_record *record, void *context) {
    (void)record, (void)context;
    return true;
}

Test(arrow, a_damaged_file_is_read_or_refused_by_name) {
    put_json("a.jsonl", records);
    stc_dataset_options options = {0};
    unsigned seed = 1;
    for (int index = 0; index < STC_COUNT(paths); index++) {
        write_as(paths[index], (writing){.rows_at_once = "3"});
        size_t size = 0;
        char *bytes = contents_of(paths[index], &size);
        int refusals = 0;
        for (int round = 0; round < 100; round++) {
            char *changed = bytes + 6 + (size_t)rand_r(&seed) % (size - 6), before = *changed;
            *changed = (char)rand_r(&seed);
            put_bytes(paths[index], bytes, size);
            *changed = before;
            stc_status status = stc_dataset_visit(&paths[index], 1, &options, read_on, NULL);
            refusals += status != STC_OK;
            if (status)
                must_refuse(status, paths[index]);
        }
        cr_expect_gt(refusals, 10);
    }
}

Test(arrow, what_only_has_the_name_is_refused_for_what_it_is) {
    static const bad_file files[] = {
        {"empty.parquet", BYTES(""), "is empty"},
        {"pointer.parquet", BYTES("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
        {"a.parquet.gz", BYTES("\x1f\x8b\x08\0"), "gunzip"},
        {"page.ARROW", BYTES("<!doctype html>"), "does not start as one"},
    };
    must_refuse_files(files, STC_COUNT(files), as_bytes());
}

static bool count_visit(stc_record *record, void *visits) {
    (void)record;
    ++*(int *)visits;
    return true;
}

Test(arrow, a_dictionary_that_expands_past_the_limit_is_refused_before_its_rows_are_read) {
    put_long_text(1 << 16);
    write_as("a.parquet", (writing){"zstd", "2000", .repeats = "1200"});
    stc_dataset_options options = {0};
    int visits = 0;
    must_refuse(stc_dataset_visit(paths, 1, &options, count_visit, &visits),
                "a.parquet expands past the limit of 64 MiB plus 2000 times its size");
    cr_expect_leq(visits, 16);
}

// The length is the 8 bytes before zstd's frame.
Test(arrow, a_batch_that_would_expand_past_the_limit_is_never_allocated) {
    put_long_text(1000);
    write_as("a.arrow", (writing){.codec = "zstd"});
    size_t size = 0;
    char *bytes = contents_of("a.arrow", &size);
    char *frame = memmem(bytes, size, "\x28\xb5\x2f\xfd", 4);
    cr_assert(frame);
    memcpy(frame - 8, &(int64_t){600 << 20}, 8);
    put_bytes("a.arrow", bytes, size);
    must_refuse_named("a.arrow", " has a page or a batch that expands past 512 MiB");
}

static bool check_first(stc_record *record, void *context) {
    (void)context;
    int64_t size = 0;
    cr_expect_eq(strspn(stc_record_text(record, "text", &size), "a"), 1 << 16);
    cr_expect_eq(size, 1 << 16);
    return false;
}

Test(arrow, a_large_batch_lies_in_a_temporary_file) {
    put_long_text(1 << 16);
    write_as("a.feather", (writing){"lz4", "600", .repeats = "520"});
    stc_dataset_options options = {0};
    must_succeed(stc_dataset_visit(&paths[1], 1, &options, check_first, NULL));
    setenv("TMPDIR", "nowhere", 1);
    stc_status status = stc_dataset_visit(&paths[1], 1, &options, check_first, NULL);
    cr_expect_eq(stc_status_code(status), STC_IO_FAILED);
    cr_expect(strstr(stc_status_message(status), "a.feather needs a temporary file of 32 MiB"));
    stc_status_free(status);
}

// ---- The cache of tokens ----

Test(arrow, a_cached_file_names_its_rows_as_it_did) {
    put_json("a.jsonl", "{'text': 'ab'}");
    FILE *file = fopen("a.jsonl", "a");
    fprintf(file, "\n{\"text\": \"abcdef\", \"padding\": \"%*s\"}", 1 << 19, "");
    fclose(file);
    write_as("a.arrow", (writing){.repeats = "3"});
    stc_dataset_options options = caching();
    options.row_length = 4;
    cr_expect(!is_hit("a.arrow", options) && !rename("a.arrow", "b.arrow"));
    cr_expect(is_hit("b.arrow", options));
}

// What makes a hit, and that one is as good as a miss.
#include "io/data/cache/cached.h"

#include "io/data/cache/cache.h"
#include "io/data/formats/toy_formats.h"
#include "io/data/records/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

DATA_SUITE(cache_key);

#define CHAT                                                                                       \
    "{'messages': [{'role': 'user', 'content': 'a'}, {'role': 'assistant', 'content': 'b'}]}"

static const char records[] = "{'text': 'the other one', 'id': 1}\n" CHAT "\n"
                              "{'input_ids': [1, 2, 3, 4], 'seq_lengths': [2, 2], 'url': 'a'}\n"
                              "{'input_ids': [1, 2], 'labels': [-100, -100]}\n";

Test(cache_key, a_hit_is_the_same_data_set_and_names_the_files_as_they_are_now) {
    put_text("in/a.text", "the first");
    put_bytes("in/b.bin", (uint16_t[]){1, 2, 3}, 6);
    put_text("in/c.text", "the last");
    put_json("in/d.json", "[{'text': 'one'},\n{'text': 'and then one that is too long'}]");
    put_padded("in/e.jsonl", records);
    stc_dataset_options options = caching();
    options.row_length = 12;
    options.overlong = STC_OVERLONG_SPLIT;
    cr_expect(!is_hit("in/a.text in/b.bin in/c.text in/d.json in/e.jsonl", options));
    cr_assert_eq(rename("in", "to"), 0);
    put_bytes("to/b.bin", (uint16_t[]){7, 8, 9}, 6);
    cr_expect(is_hit("to/a.text to/b.bin to/c.text to/d.json to/e.jsonl", options));
    cr_expect_str_eq(stc_dataset_describe(
                         must_open("to/a.text to/b.bin to/c.text to/d.json to/e.jsonl", options))
                         .continued.first,
                     "to/d.json, line 2, record 2");
    put_bytes("to/b.bin", (uint16_t[]){7, 8, 999}, 6);
    must_refuse(try_to_open("to/a.text to/b.bin to/c.text to/d.json to/e.jsonl", options), "999");
}

Test(cache_key, text_is_cached_for_any_row_length_and_template) {
    put_text("a.txt", "the %*s", STC_LEAST_CACHED_BYTES, "end");
    stc_dataset_options options = caching();
    options.tokenizer = byte_tokenizer();
    cr_expect(!is_hit("a.txt", options));
    options.row_length = 5000;
    options.chat.template_name = "llama3";
    cr_expect(is_hit("a.txt", options));
}

Test(cache_key, whatever_may_change_the_rows_is_a_miss) {
    put_padded("a.jsonl", records);
    enum { COUNT = 7 };
    stc_dataset_options *changed = scratch_keep(calloc(COUNT, sizeof *changed));
    for (int index = 0; index < COUNT; index++)
        changed[index] = caching();
    changed[1].tokenizer = byte_tokenizer();
    changed[2].chat.template_name = "llama3";
    changed[6].columns = "url=";
    changed[3].pack = true;
    changed[4].row_length = changed[5].row_length = 5;
    changed[5].overlong = STC_OVERLONG_DROP;
    for (int round = 0; round < 2; round++)
        for (int index = 0; index < COUNT; index++)
            cr_expect_eq(is_hit("a.jsonl", changed[index]), round, "options %d", index);

    changed[0].vocabulary = TOY_TH;
    must_refuse(try_to_open("a.jsonl", changed[0]), "outside the model's vocabulary");
    cr_assert_eq(rename("a.jsonl", "a.text"), 0);
    cr_expect_eq(stc_dataset_describe(must_open("a.text", caching())).records, 0);
}

Test(cache_key, a_change_that_keeps_the_size_and_the_time_is_a_miss) {
    struct stat facts;
    put_padded("a.jsonl", "{'text': 'one'}");
    cr_assert(!is_hit("a.jsonl", caching()) && !stat("a.jsonl", &facts));
    put_padded("a.jsonl", "{'text': 'two'}");
    cr_assert(
        !utimensat(AT_FDCWD, "a.jsonl", (struct timespec[]){facts.st_atim, facts.st_mtim}, 0));
    cr_expect(!is_hit("a.jsonl", caching()));
}

Test(cache_key, the_row_length_that_a_first_start_found_is_a_hit) {
    put_padded("a.jsonl", records);
    stc_dataset_options options = caching();
    options.row_length = stc_dataset_describe(must_open("a.jsonl", options)).row_length;
    cr_expect(is_hit("a.jsonl", options));
    options.row_length--;
    cr_expect(!is_hit("a.jsonl", options));
}

Test(cache_key, a_format_is_keyed_by_its_digest_and_by_what_had_to_fit) {
    put_padded("a.jsonl", "{'text': 'abcd'}\n{'text': 'ab'}");
    stc_dataset_options options = counting();
    cr_expect_eq(records_encoded("a.jsonl", options), 2);
    cr_expect_eq(records_encoded("a.jsonl", options), 0);
    options.row_length = 4;
    cr_expect(is_hit("a.jsonl", options));
    options.row_length = 3;
    cr_expect(!is_hit("a.jsonl", options));
    options.format_context = &(int){1};
    cr_expect(!is_hit("a.jsonl", options));
}

static uint64_t no_context(const void *context) {
    return context != NULL;
}

Test(cache_key, a_format_with_no_digest_is_not_cached) {
    put_padded("a.jsonl", "{'source': 'abc', 'target': 'de'}\n{'source': 'f', 'target': 'ghij'}");
    stc_record_format format = translation_format;
    stc_dataset_options options = caching();
    options.format = &format;
    cr_expect(!is_hit("a.jsonl", options) && !exists("cache"));
    format.digest = no_context;
    cr_expect(!is_hit("a.jsonl", options) && is_hit("a.jsonl", options));
    options.other_row_length = 2;
    cr_expect(!is_hit("a.jsonl", options));
}

Test(cache_key, small_data_is_not_cached) {
    put_json("a.jsonl", records);
    cr_expect(!is_hit("a.jsonl", caching()) && !exists("cache"));
}

Test(cache_key, code_counts_by_its_build_and_its_place) {
    stc_cache_key keys[3] = {0};
    cr_expect(stc_cache_key_add_code(&keys[0], (uintptr_t)no_context));
    cr_expect(stc_cache_key_add_code(&keys[1], (uintptr_t)portrait));
    cr_expect(!stc_cache_keys_match(keys[0], keys[1]));
    cr_expect(!stc_cache_key_add_code(&keys[2], (uintptr_t)scratch_keep(malloc(1))));
}

typedef struct tampering {
    struct stat facts;
    int reports;
} tampering;

// Writes to the second window once the first has been read, and leaves the time as it was.
static bool tamper(void *context, int64_t done, int64_t total) {
    (void)total;
    tampering *t = context;
    if (!done || t->reports++)
        return true;
    int file = open("a.jsonl", O_WRONLY);
    cr_assert_eq(pwrite(file, "x", 1, t->facts.st_size - 3), 1);
    cr_assert(!futimens(file, (struct timespec[]){t->facts.st_atim, t->facts.st_mtim}));
    close(file);
    return true;
}

Test(cache_key, a_file_that_changes_while_it_is_read_is_not_cached) {
    put_text("a.jsonl", "{\"text\": \"ab\"}%*s{\"text\": \"cd\"}", STC_LEAST_CACHED_BYTES, "");
    tampering t = {0};
    cr_assert(!stat("a.jsonl", &t.facts));
    stc_dataset_options options = caching();
    options.progress = tamper;
    options.context = &t;
    cr_expect_str_eq(tokens_of(must_open("a.jsonl", options)), "97 98 257 99 120 257");
    cr_expect_eq(count_cached("*"), 0);
}

Test(cache_key, a_mistake_at_the_start_of_huge_data_does_not_wait_for_the_key, .timeout = 20) {
    put_padded("a.jsonl", "{'text': 'a'}\n{'text': 1}\n");
    cr_assert_eq(truncate("a.jsonl", INT64_C(1) << 40), 0);
    stc_dataset_options options = caching();
    options.cache_bytes = INT64_MAX;
    must_refuse(try_to_open("a.jsonl", options), "a.jsonl, line 2");
}

static bool count_record(stc_record *record, void *context) {
    (void)record, (void)context;
    return ++encoded;
}

static stc_status count_records(const stc_dataset_options *options, void *path, FILE *out) {
    STC_TRY(stc_dataset_visit(&(const char *){path}, 1, options, count_record, NULL));
    fprintf(out, "%d", (int)encoded);
    return STC_OK;
}

Test(cache_key, a_summary_is_made_once_for_the_same_contents) {
    stc_dataset_options options = caching();
    for (int round = 0; round < 3; round++) {
        char path[] = "a.jsonl", *bytes = NULL;
        size_t size = 0;
        put_padded(path, round < 2 ? records : CHAT);
        encoded = 0;
        must_succeed(stc_dataset_summarize(&(const char *){path}, 1, &options, count_records, path,
                                           &bytes, &size));
        cr_expect(size == 1 && strcmp(bytes, round < 2 ? "4" : "1") == 0);
        cr_expect_eq(encoded == 0, round == 1);
        free(bytes);
    }
}

Test(cache_key, a_split_and_weights_are_made_of_the_same_entries) {
    put_padded("a.jsonl", records);
    put_padded("b.jsonl", "{'text': 'one'}\n{'text': 'two'}\n{'text': 'three'}");
    must_open("a.jsonl", caching());
    must_open("b.jsonl", caching());
    stc_dataset_options options = caching();
    options.val_split = 0.3;
    cr_expect(is_hit("a.jsonl", options));
    options.weights = (double[]){1, 3};
    cr_expect(is_hit("a.jsonl b.jsonl", options) && count_cached("*") == 2);
}

// A field that the cache does not know of would make a hit differ from a miss.
Test(cache_key, no_option_or_result_is_new_to_it) {
    cr_expect_eq(sizeof(stc_dataset_options) - sizeof(stc_chat_options), 216,
                 "if the new option can change the rows, add it to the key in cache/key.c");
    cr_expect_eq(sizeof(stc_records) - sizeof(stc_record_rules), 2960,
                 "if reading the files sets the new field, store it in cache/corpus_index.c");
}

// The cache's folder and files, and what may go wrong with them.
#include "io/data/cache/cached.h"

#include "io/data/cache/cache.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

DATA_SUITE(cache_entry);

#define SOME_KEY "cache/0123456789abcdef0123456789abcdef"

static struct stat facts_of(const char *path) {
    struct stat facts;
    cr_assert_eq(stat(path, &facts), 0, "there is no %s", path);
    return facts;
}

Test(cache_entry, only_its_user_can_read_it) {
    umask(0);
    put_padded("a.jsonl", "{'text': 'secret'}");
    must_open("a.jsonl", caching());
    cr_expect_eq(facts_of("cache").st_mode & 0777, 0700);
    cr_expect_eq(facts_of(only_cached("*")).st_mode & 0777, 0600);
}

Test(cache_entry, one_that_is_damaged_or_cut_off_is_made_again) {
    put_padded("a.jsonl", "{'text': 'abc'}");
    cr_assert_eq(records_encoded("a.jsonl", counting()), 1);
    size_t size = 0;
    const char *path = only_cached("*"), *whole = contents_of(path, &size);
    size_t places[] = {0, 20, 40, sizeof(stc_cache_header), 70, size / 2, size - 1};
    for (int index = 0; index < 2 * STC_COUNT(places) + 1; index++) {
        char *bad = memcpy(scratch_keep(calloc(size + 1, 1)), whole, size);
        size_t place = index < 2 * STC_COUNT(places) ? places[index / 2] : size + 1;
        if (index % 2)
            bad[place] ^= 1;
        put_bytes(path, bad, index % 2 ? size : place);
        cr_expect_eq(records_encoded("a.jsonl", counting()), 1, "damage %d", index);
        cr_expect(facts_of(path).st_size == (off_t)size &&
                  memcmp(contents_of(path, NULL), whole, size) == 0);
    }
}

Test(cache_entry, another_entry_or_a_link_or_a_pipe_under_its_name_is_replaced) {
    put_padded("a.jsonl", "{'text': 'abc'}");
    put_padded("b.jsonl", "{'text': 'def'}");
    must_open("b.jsonl", caching());
    cr_assert_eq(rename(only_cached("*"), "other"), 0);
    must_open("a.jsonl", caching());
    const char *path = only_cached("*");
    cr_assert(!rename(path, "own") && !symlink("../own", path));
    cr_expect(!is_hit("a.jsonl", caching()));
    cr_assert(!unlink(path) && !mkfifo(path, 0600));
    cr_expect(!is_hit("a.jsonl", caching()));
    cr_assert_eq(rename("other", path), 0);
    cr_expect(!is_hit("a.jsonl", caching()) && is_hit("a.jsonl", caching()));
}

Test(cache_entry, one_that_is_removed_serves_on_and_one_that_is_written_to_does_not) {
    put_padded("a.jsonl", "{'text': 'abc'}");
    must_open("a.jsonl", caching());
    stc_dataset *dataset = must_open("a.jsonl", caching());
    int entry = open(only_cached("*"), O_WRONLY | O_APPEND);
    cr_assert_eq(unlink(only_cached("*")), 0);
    cr_expect_str_eq(tokens_of(dataset), "97 98 99 257");
    cr_assert(write(entry, "", 1) == 1 && !close(entry));
    stc_status status = stc_dataset_read_tokens(dataset, 0, 1, &(int32_t){0});
    cr_expect(status && strstr(stc_status_message(status), "has changed"));
    stc_status_free(status);
}

Test(cache_entry, a_folder_that_cannot_be_made_or_a_full_disk_only_costs_time) {
    put_padded("a.jsonl", "{'text': 'abc'}");
    stc_dataset_options options = caching();
    options.cache_folder = "a.jsonl/cache";
    cr_expect(!is_hit("a.jsonl", options));
    options.cache_folder = "/proc/self";
    cr_expect(!is_hit("a.jsonl", options));

    struct rlimit usual;
    options = caching();
    signal(SIGXFSZ, SIG_IGN);
    cr_assert(!getrlimit(RLIMIT_FSIZE, &usual) &&
              !setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max}));
    stc_status status = try_to_open("a.jsonl", options);
    setrlimit(RLIMIT_FSIZE, &usual);
    must_succeed(status);
    cr_expect(exists("cache") && !count_cached("*"));
}

// An entry of about 200 KB.
static const char *put_numbered(int number) {
    char path[] = "0.jsonl", *record = scratch_keep(calloc(50100, 1));
    path[0] = (char)('0' + number);
    sprintf(record, "{'text': '%050000d'}", number);
    put_padded(path, record);
    return scratch_keep(strdup(path));
}

// Times on a disk have a tick of some milliseconds.
static int use(const char *path, stc_dataset_options options) {
    usleep(12000);
    return records_encoded(path, options);
}

Test(cache_entry, the_one_used_longest_ago_goes_first_unless_it_is_in_use) {
    const char *paths[] = {put_numbered(0), put_numbered(1), put_numbered(2)};
    stc_dataset_options options = counting();
    options.cache_bytes = 500000;
    put_text("cache/notes" STC_CACHE_ENTRY, "%*s", 600000, "");
    cr_expect(use(paths[0], options) && use(paths[1], options) && !use(paths[0], options));
    cr_expect(use(paths[2], options) && !use(paths[0], options));
    cr_expect_eq(count_cached("*" STC_CACHE_ENTRY), 3);

    must_open(paths[2], options);
    cr_expect(!use(paths[0], options) && use(paths[1], options));
    cr_expect(!use(paths[2], options) && use(paths[0], options));
    cr_expect(exists("cache/notes" STC_CACHE_ENTRY));
}

Test(cache_entry, one_that_is_larger_than_the_limit_displaces_nothing) {
    stc_dataset_options options = caching();
    options.cache_bytes = 300000;
    put_padded("a.jsonl", "{'text': 'abc'}");
    must_open("a.jsonl", options);
    must_open(put_numbered(0), options);
    cr_expect(count_cached("*") == 1 && is_hit("a.jsonl", options));
}

Test(cache_entry, what_a_killed_writer_left_goes_at_a_later_start) {
    put_padded("a.jsonl", "{'text': 'abc'}");
    put_text(SOME_KEY STC_CACHE_DRAFT, "half");
    must_open("a.jsonl", caching());
    cr_expect(exists(SOME_KEY STC_CACHE_DRAFT));
    cr_assert(
        !utimensat(AT_FDCWD, SOME_KEY STC_CACHE_DRAFT, (struct timespec[]){{1, 0}, {1, 0}}, 0));
    cr_expect(is_hit("a.jsonl", caching()) && !exists(SOME_KEY STC_CACHE_DRAFT));
}

Test(cache_entry, files_that_others_have_named_by_a_checksum_stay) {
    const char *others[] = {SOME_KEY ".partial", SOME_KEY ".tokens"};
    for (int index = 0; index < STC_COUNT(others); index++) {
        put_text(others[index], "%*s", 600000, "");
        cr_assert(!utimensat(AT_FDCWD, others[index], (struct timespec[]){{1, 0}, {1, 0}}, 0));
    }
    stc_dataset_options options = caching();
    options.cache_bytes = 500000;
    must_open(put_numbered(0), options);
    cr_expect(count_cached("*" STC_CACHE_ENTRY) == 1 && exists(others[0]) && exists(others[1]));
}

Test(cache_entry, one_that_lies_beside_the_data_is_not_taken_for_data) {
    put_padded("cache/a.jsonl", "{'text': 'abc'}");
    put_text(SOME_KEY STC_CACHE_DRAFT, "half");
    int64_t rows = stc_dataset_describe(must_open("cache/a.jsonl", caching())).rows;
    cr_expect_eq(count_cached("*" STC_CACHE_ENTRY), 1);
    cr_expect_eq(stc_dataset_describe(must_open("cache", caching())).rows, rows);
}

static bool stop_at(void *reports_left, int64_t done, int64_t total) {
    cr_expect(done >= 0 && done <= total);
    return --*(int *)reports_left;
}

Test(cache_entry, the_program_may_stop_it_at_any_point) {
    put_padded("a.jsonl", "{'text': 'abc'}");
    stc_dataset_options options = caching();
    options.progress = stop_at;
    for (int reports = 1, left = 0; left <= 0; reports++) {
        left = reports;
        options.context = &left;
        stc_status status = try_to_open("a.jsonl", options);
        cr_expect(left > 0 ? !status : stc_status_code(status) == STC_FAILED);
        stc_status_free(status);
        cr_expect_eq(count_cached("*" STC_CACHE_DRAFT), 0);
    }
    cr_expect(is_hit("a.jsonl", caching()));
}

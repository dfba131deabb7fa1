// Files that change while a data set is open.
#include "io/data/reading.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

DATA_SUITE(changes);

static void set_time(const char *path, time_t seconds) {
    struct timespec times[] = {{.tv_sec = seconds}, {.tv_sec = seconds}};
    cr_assert_eq(utimensat(AT_FDCWD, path, times, 0), 0);
}

// An edit that follows at once could fall within the same tick of the file system's clock.
static stc_dataset *open_old_tokens(void) {
    put_bytes("a.bin", (uint16_t[]){1, 2, 3, 4}, 8);
    set_time("a.bin", 1000);
    return must_open("a.bin", (stc_dataset_options){.row_length = 3});
}

static void must_notice(stc_status status) {
    cr_expect_eq(stc_status_code(status), STC_IO_FAILED);
    cr_expect(status && strstr(stc_status_message(status), ".bin has changed"));
    stc_status_free(status);
}

Test(changes, an_edit_in_place_that_keeps_the_size_fails_batches_and_the_fingerprint) {
    stc_dataset *dataset = open_old_tokens();
    cr_expect_null(stc_dataset_changed_file(dataset));
    FILE *file = fopen("a.bin", "r+");
    fputc(9, file);
    fclose(file);
    must_notice(stc_dataset_batch(dataset, 0, 1, &(stc_batch){0}));
    must_notice(stc_dataset_fingerprint(dataset, &(uint64_t){0}));
    cr_expect_str_eq(stc_dataset_changed_file(dataset), "a.bin");
}

Test(changes, a_file_may_be_renamed_protected_and_replaced_and_still_gives_its_tokens) {
    stc_dataset *dataset = open_old_tokens();
    cr_assert(chmod("a.bin", 0400) == 0 && link("a.bin", "twin.bin") == 0);
    cr_expect_null(stc_dataset_changed_file(dataset));
    cr_assert_eq(rename("a.bin", "b.bin"), 0);
    put_bytes("a.bin", (uint16_t[]){9, 9, 9, 9}, 8);
    cr_expect_str_eq(rows_of(dataset), "1 2 3 > 2 3 4");
    cr_expect_str_eq(stc_dataset_changed_file(dataset), "a.bin");
}

Test(changes, a_file_that_was_tokenized_is_told_of_and_keeps_its_rows) {
    put_text("a.jsonl", "{\"input_ids\": [1, 2]}");
    set_time("a.jsonl", 1000);
    stc_dataset *dataset = must_open("a.jsonl", (stc_dataset_options){0});
    put_text("a.jsonl", "{\"input_ids\": [3, 4]}");
    cr_expect_str_eq(rows_of(dataset), "1 > 2");
    cr_expect_str_eq(stc_dataset_changed_file(dataset), "a.jsonl");
}

Test(changes, more_files_than_may_be_open_are_read_and_checked_too) {
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100}), 0);
    char path[32];
    for (uint16_t index = 0; index < 120; index++) {
        snprintf(path, sizeof path, "in/%03d.bin", index);
        put_bytes(path, &index, sizeof index);
        set_time(path, 1000);
    }
    stc_dataset *dataset = must_open("in", (stc_dataset_options){0});
    cr_expect_eq(ids_of(dataset)[119], 119);
    put_bytes(path, &(uint16_t){7}, 2);
    must_notice(stc_dataset_read_tokens(dataset, 119, 1, &(int32_t){0}));
}

static uint64_t time_digest_of(int64_t tokens, time_t written) {
    put_bytes("a.bin", "", 0);
    cr_assert_eq(truncate("a.bin", 2 * tokens), 0);
    set_time("a.bin", written);
    return stc_dataset_describe(must_open("a.bin", (stc_dataset_options){0})).time_digest;
}

Test(changes, times_stand_in_for_the_tokens_that_the_fingerprint_skips) {
    cr_expect_eq(time_digest_of(1 << 30, 1000), 0);
    uint64_t first = time_digest_of((1 << 30) + 1, 1000);
    cr_expect_neq(first, 0);
    cr_expect_eq(time_digest_of((1 << 30) + 1, 1000), first);
    cr_expect_neq(time_digest_of((1 << 30) + 1, 1001), first);
}

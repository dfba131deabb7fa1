#include "io/data/reading.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

DATA_SUITE(token_file);

enum { NARROW_MAGIC = 20240520, WIDE_MAGIC = 20240801 };

static void put_llmc(const char *path, int32_t magic, int32_t version, int32_t count,
                     const void *tokens, size_t size) {
    int32_t file[256 + 8] = {magic, version, count};
    memcpy(file + 256, tokens, size);
    put_bytes(path, file, 1024 + size);
}

Test(token_file, each_format_gives_its_tokens) {
    put_bytes("nano.BIN", (uint16_t[]){640, 65535, 7}, 6); // 640 starts as a pickle does
    put_llmc("narrow.bin", NARROW_MAGIC, 1, 3, (uint16_t[]){640, 65535, 7}, 6);
    put_llmc("wide.tokens", WIDE_MAGIC, 7, 3, (uint32_t[]){640, 128000, 7}, 12);
    stc_dataset_options options = {.row_length = 4};
    cr_expect_str_eq(rows_of(must_open("nano.BIN", options)), "640 65535 > 65535 7");
    cr_expect_str_eq(rows_of(must_open("wide.tokens narrow.bin", options)),
                     "640 65535 7 640 > 65535 7 640 128000 | 128000 > 7");
}

Test(token_file, rows_come_from_more_files_than_stay_open) {
    for (uint16_t index = 0; index < 40; index++) {
        char path[32];
        snprintf(path, sizeof path, "in/%02d.bin", index);
        put_bytes(path, &index, sizeof index);
    }
    stc_dataset *dataset =
        must_open("in", (stc_dataset_options){.row_length = 1, .batch_rows = 39, .shuffle = true});
    stc_batch batch = batch_of(dataset, 0, 39);
    const int32_t *inputs = batch.tensors[0].data;
    const int32_t *targets = batch.tensors[1].data;
    for (int row = 0; row < 39; row++)
        cr_expect_eq(targets[row], inputs[row] + 1);
}

Test(token_file, one_that_we_write_is_llmcs_and_as_narrow_as_it_can_be) {
    put_text("narrow.jsonl", "{\"input_ids\": [1, 65535]} {\"input_ids\": [3, 4]}");
    put_text("wide.jsonl", "{\"input_ids\": [1, 65536]}");
    must_succeed(
        stc_dataset_write_tokens(must_open("narrow.jsonl", (stc_dataset_options){0}), "a.bin"));
    put_llmc("b.bin", NARROW_MAGIC, 1, 4, (uint16_t[]){1, 65535, 3, 4}, 8);
    cr_expect(same_contents("a.bin", "b.bin"));
    must_succeed(
        stc_dataset_write_tokens(must_open("wide.jsonl", (stc_dataset_options){0}), "a.bin"));
    put_llmc("b.bin", WIDE_MAGIC, 7, 2, (uint32_t[]){1, 65536}, 8);
    cr_expect(same_contents("a.bin", "b.bin"));
}

Test(token_file, a_header_that_does_not_fit_its_file_is_refused) {
    static const struct {
        int32_t magic, version, count;
        const char *cause;
    } headers[] = {
        {NARROW_MAGIC, 1, 5, "is cut off: it ends at byte 1032, but its header counts 5 tokens"},
        {NARROW_MAGIC, 1, 3, "is too long"},
        {NARROW_MAGIC, 1, 0, "holds no tokens"},
        {NARROW_MAGIC, 1, -4, "holds no tokens"},
        {NARROW_MAGIC, 7, 4, "version 7"},
        {WIDE_MAGIC, 7, 2, "a.bin, offset 1028: token 4294967295 is outside"},
    };
    for (int index = 0; index < STC_COUNT(headers); index++) {
        put_llmc("a.bin", headers[index].magic, headers[index].version, headers[index].count,
                 (int32_t[]){1, -1}, 8);
        must_refuse(try_to_open("a.bin", (stc_dataset_options){0}), headers[index].cause);
    }
    cr_assert_eq(truncate("a.bin", 100), 0);
    must_refuse(try_to_open("a.bin", (stc_dataset_options){0}), "within its llm.c header");
}

Test(token_file, what_is_no_token_file_is_refused_by_name) {
    static const bad_file files[] = {
        {"empty.bin", BYTES(""), "is empty"},
        {"odd.bin", BYTES("\1\0\2"), "ends at byte 3, within a uint16"},
        {"one.bin", BYTES("\1\0"), "single token"},
        {"large.bin", BYTES("\1\0\2\0\x50\xc4\xff\xff"), "offset 4: token 50256 is outside"},
        {"pointer.bin", BYTES("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
        {"packed.bin", BYTES("\x1f\x8b\x08\0"), "gzip"},
        {"pytorch_model.bin", BYTES("PK\x03\x04"), "pickle"},
        {"old_model.bin", BYTES("\x80\x02\x8a\x0a"), "pickle"},
    };
    stc_dataset_options options = {.vocabulary = 50256};
    must_refuse_files(files, STC_COUNT(files), options);

    put_text("a.bin", "%300s", "some words");
    must_refuse(try_to_open("a.bin", options), "holds text");
    int32_t wide[100];
    for (int at = 0; at < STC_COUNT(wide); at++)
        wide[at] = 300 * at;
    put_bytes("a.bin", wide, sizeof wide);
    must_refuse(try_to_open("a.bin", options), "32 or 64 bits");
}

Test(token_file, a_header_that_we_do_not_know_is_refused) {
    static const struct {
        int32_t words[3];
        int size;
    } headers[] = {
        {{20250101, 1, 0}, 64}, {{0x12345678, 2, 3}, 1024}, {{77, 1, 200}, 12},
        {{200, 0}, 8},          {{0x534b4f54, 1}, 8},
    };
    uint16_t file[512 + 200];
    for (int index = 0; index < STC_COUNT(headers); index++) {
        int first = headers[index].size / 2;
        memset(file, 0, sizeof file);
        memcpy(file, headers[index].words, sizeof headers[index].words);
        for (int at = 0; at < 200; at++)
            file[first + at] = (uint16_t)(1000 + 7 * at);
        put_bytes("a.bin", file, (size_t)(first + 200) * 2);
        must_refuse(try_to_open("a.bin", (stc_dataset_options){0}), "a header that we do not know");
        put_bytes("a.bin", file + first, 400);
        cr_expect_eq(stc_dataset_describe(must_open("a.bin", (stc_dataset_options){0})).tokens,
                     200);
    }
}

static void put_token_at(const char *path, int64_t index, uint16_t token) {
    int descriptor = open(path, O_WRONLY | O_CREAT, 0600);
    cr_assert_eq(pwrite(descriptor, &token, sizeof token, 2 * index), 2);
    close(descriptor);
}

Test(token_file, the_first_bad_token_is_named_on_any_count_of_threads) {
    for (int64_t at = 1900000; at > 600000; at -= 200000)
        put_token_at("a.bin", at, 300);
    for (int threads = 1; threads <= 3; threads += 2)
        must_refuse(
            try_to_open("a.bin", (stc_dataset_options){.vocabulary = 256, .threads = threads}),
            "a.bin, offset 1400000: token 300");
}

// The file is nearly all holes, and far more than can be read in a second.
Test(token_file, a_huge_file_opens_at_once_in_little_memory_and_is_checked_as_it_is_read) {
    int64_t tokens = INT64_C(1) << 37;
    put_token_at("a.bin", tokens - 1, 7);
    put_token_at("a.bin", tokens / 3, 300);
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    stc_dataset *dataset =
        must_open("a.bin", (stc_dataset_options){.row_length = 64, .vocabulary = 256});
    getrusage(RUSAGE_SELF, &after);
    cr_expect_lt(after.ru_maxrss - before.ru_maxrss, 20 << 10); // in KiB
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    cr_expect(facts.unchecked_tokens > 0 && facts.unchecked_tokens <= tokens - (1 << 26));

    batch_of(dataset, tokens / 3 / 64 - 1, 1);
    stc_batch batch;
    must_refuse(stc_dataset_batch(dataset, tokens / 3 / 64, 1, &batch), "token 300 is outside");

    stc_dataset_options covering = {.vocabulary = 65536};
    cr_expect_eq(stc_dataset_describe(must_open("a.bin", covering)).unchecked_tokens, 0);
}

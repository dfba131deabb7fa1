// gzip and zstd around text, JSON and tables.
#include "io/data/reading.h"

#include "base/integer.h"

#include <stdio.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

DATA_SUITE(compressed);

// Each call adds a member or a frame to the file, as `cat` would.
static void append_compressed(const char *path, const void *bytes, size_t size) {
    if (strcasestr(path, ".gz")) {
        gzFile file = gzopen(path, "ab");
        cr_assert_eq(gzfwrite(bytes, 1, size, file), size);
        cr_assert_eq(gzclose(file), Z_OK);
        return;
    }
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    char *frame = scratch_keep(malloc(ZSTD_compressBound(size)));
    size = ZSTD_compress2(context, frame, ZSTD_compressBound(size), bytes, size);
    ZSTD_freeCCtx(context);
    FILE *file = fopen(path, "ab");
    cr_assert_eq(fwrite(frame, 1, size, file), size);
    fclose(file);
}

static stc_dataset_options in_bytes(void) {
    return (stc_dataset_options){.tokenizer = byte_tokenizer()};
}

static uint64_t fingerprint_of(const char *path) {
    uint64_t digest = 0;
    must_succeed(stc_dataset_fingerprint(must_open(path, in_bytes()), &digest));
    return digest;
}

static const char *const endings[] = {".gz", ".zst"};

static const char *with_ending(const char *name, const char *ending) {
    char *path = NULL;
    cr_assert_geq(asprintf(&path, "%s%s", name, ending), 0);
    return scratch_keep(path);
}

static void expect_as_plain(const char *name, const char *bytes, size_t size) {
    put_bytes(name, bytes, size);
    for (int index = 0; index < STC_COUNT(endings); index++) {
        const char *path = with_ending(name, endings[index]);
        append_compressed(path, bytes, size / 3);
        append_compressed(path, bytes + size / 3, size - size / 3);
        append_compressed(path, "", 0);
        cr_expect_eq(fingerprint_of(path), fingerprint_of(name), "%s", path);
    }
}

Test(compressed, every_text_format_gives_what_the_plain_file_gives) {
    expect_as_plain("a.txt", BYTES("one\ntwo\n"));
    expect_as_plain("a.text", BYTES("{\"text\": \"raw\"}"));
    expect_as_plain("A.JSONL", BYTES("\xef\xbb\xbf{\"text\": \"ab\"}\r\n{\"text\": \"c\"}\r\n"));
    expect_as_plain("a.json", BYTES("[{\"prompt\": \"a\", \"completion\": \"b\"}]"));
    expect_as_plain("a.csv", BYTES("text\n\"a\nb\"\nc d\n"));
    expect_as_plain("unnamed", BYTES("{\"text\": \"ab\"}\n"));
    expect_as_plain("wide.txt", BYTES("\xff\xfeo\0\r\0\n\0\x3d\xd8\x00\xde"));
}

Test(compressed, a_file_is_known_by_its_start_whatever_its_name) {
    put_text("plain.jsonl.gz", "{\"text\": \"ab\"}");
    append_compressed("a.gz", BYTES("{\"text\": \"ab\"}"));
    cr_assert_eq(rename("a.gz", "a.jsonl"), 0);
    put_bytes("parallel.jsonl.zst", BYTES("\x50\x2a\x4d\x18\x04\0\0\0size"));
    append_compressed("parallel.jsonl.zst", BYTES("{\"text\": \"ab\"}"));
    cr_expect_eq(fingerprint_of("a.jsonl"), fingerprint_of("plain.jsonl.gz"));
    cr_expect_eq(fingerprint_of("parallel.jsonl.zst"), fingerprint_of("plain.jsonl.gz"));
}

Test(compressed, zeros_may_pad_a_member_of_gzip) {
    put_text("a.txt", "abcd");
    append_compressed("a.txt.gz", BYTES("ab"));
    cr_assert_eq(truncate("a.txt.gz", 300000), 0);
    append_compressed("a.txt.gz", BYTES("cd"));
    cr_assert_eq(truncate("a.txt.gz", 300512), 0);
    cr_expect_eq(fingerprint_of("a.txt.gz"), fingerprint_of("a.txt"));
}

Test(compressed, what_crosses_the_end_of_a_window_stays_whole) {
    enum { WINDOW = 1 << 20, SIZE = WINDOW + 64 };
    char *text = memset(scratch_keep(malloc(SIZE)), 'a', SIZE);
    text[9] = text[WINDOW] = '\n';
    text[WINDOW - 1] = '\r';
    expect_as_plain("lines.txt", text, SIZE);
    expect_as_plain("exact.txt", text, WINDOW);
    int opening = snprintf(text, SIZE, "{\"text\": \"ab\", \"id\": \"");
    memset(text + opening, 'a', (size_t)(SIZE - opening));
    text[SIZE - 2] = '"';
    text[SIZE - 1] = '}';
    expect_as_plain("long.jsonl", text, SIZE);
}

Test(compressed, a_file_that_is_cut_anywhere_or_damaged_is_refused_by_name) {
    for (int index = 0; index < STC_COUNT(endings); index++) {
        const char *path = with_ending("a.jsonl", endings[index]);
        append_compressed(path, BYTES("{\"text\": \"ab\"}\n{\"text\": \"cd\"}\n"));
        size_t size = 0;
        char *bytes = contents_of(path, &size);
        for (size_t kept = 4; kept < size; kept++) {
            put_bytes(path, bytes, kept);
            must_refuse(try_to_open(path, in_bytes()), with_ending(path, " is cut off"));
        }
        bytes[size] = 'x';
        put_bytes(path, bytes, size + 1);
        must_refuse(try_to_open(path, in_bytes()), path);
        bytes[size - 6] ^= 1;
        put_bytes(path, bytes, size);
        must_refuse(try_to_open(path, in_bytes()), with_ending(path, " is a damaged"));
    }
}

Test(compressed, a_bad_end_is_found_before_any_record_is_read) {
    enum { SIZE = 3 << 20 };
    append_compressed("a.jsonl.zst", BYTES("{\"no\": \"format\"}"));
    append_compressed("a.jsonl.zst", memset(scratch_keep(malloc(SIZE)), '\n', SIZE), SIZE);
    size_t size = 0;
    const char *bytes = contents_of("a.jsonl.zst", &size);
    put_bytes("a.jsonl.zst", bytes, size - 1);
    must_refuse(try_to_open("a.jsonl.zst", in_bytes()), "is cut off");
}

Test(compressed, a_file_that_expands_too_far_is_refused) {
    enum { SIZE = 4 << 20, COPIES = 100 };
    const char *text = memset(scratch_keep(malloc(SIZE)), 'a', SIZE);
    for (int index = 0; index < STC_COUNT(endings); index++) {
        const char *path = with_ending("a.txt", endings[index]);
        append_compressed(path, text, SIZE);
        cr_expect_eq(stc_dataset_describe(must_open(path, in_bytes())).tokens, SIZE);
        size_t size = 0;
        const char *bytes = contents_of(path, &size);
        FILE *file = fopen(path, "ab");
        for (int copy = 0; copy < COPIES; copy++)
            cr_assert_eq(fwrite(bytes, 1, size, file), size);
        fclose(file);
        must_refuse(try_to_open(path, in_bytes()), with_ending(path, " expands past the limit"));
    }
    put_bytes("window.zst", BYTES("\x28\xb5\x2f\xfd\0\xa8\x01\0\0"));
    must_refuse(try_to_open("window.zst", in_bytes()), "window past the limit of 128 MiB");
}

Test(compressed, what_is_not_text_inside_is_refused_by_name) {
    char tar[512] = "a.txt";
    snprintf(tar + 257, 6, "ustar");
    append_compressed("a.tar.gz", tar, sizeof tar);
    append_compressed("a.gz", "", 0);
    append_compressed("a.pkl.zst", BYTES("\x80\x04\x95"));
    append_compressed("a.bin.gz", BYTES("\1\0\2\0"));
    must_refuse(try_to_open("a.tar.gz", in_bytes()), "once decompressed, is a tar archive");
    must_refuse(try_to_open("a.gz", in_bytes()), "a.gz, once decompressed, is empty");
    must_refuse(try_to_open("a.pkl.zst", in_bytes()), "is a Python pickle");
    must_refuse(try_to_open("a.bin.gz", in_bytes()), "unpack it with gunzip");
}

Test(compressed, a_folder_has_its_splits_and_notes_and_no_file_twice) {
    static const char *const names[] = {"train.txt.gz", "test.txt.zst",   "README.md.gz",
                                        "run.log.gz",   "train-2.txt.gz", "train-2.txt.zst"};
    put_text("set/train-2.txt", "abab");
    for (int index = 0; index < STC_COUNT(names); index++)
        append_compressed(with_ending("set/", names[index]), BYTES("abab"));
    cr_expect_str_eq(joined(stc_dataset_describe(must_open("set", in_bytes())).left_out),
                     "set/README.md.gz set/run.log.gz set/test.txt.zst set/train-2.txt.gz "
                     "set/train-2.txt.zst");
}

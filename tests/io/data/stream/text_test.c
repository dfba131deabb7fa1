#include "io/data/reading.h"

#include <stdio.h>

DATA_SUITE(text);

enum { WINDOW_BYTES = 1 << 20 };

// Under the byte tokenizer, the tokens are the text.
static const char *text_of(const char *paths) {
    stc_dataset *dataset = must_open(paths, (stc_dataset_options){.tokenizer = byte_tokenizer()});
    int64_t count = stc_dataset_describe(dataset).tokens;
    const int32_t *ids = ids_of(dataset);
    char *text = scratch_keep(calloc((size_t)count + 1, 1));
    for (int64_t at = 0; at < count; at++)
        text[at] = (char)ids[at];
    return text;
}

Test(text, files_join_in_name_order_and_hidden_ones_are_passed_over) {
    put_text("in/b.txt", "B");
    put_text("in/a.md", "first file ");
    put_text("in/c/deep.TXT", " deep");
    put_text("in/.DS_Store", "hidden");
    put_text("last", " last");
    cr_expect_str_eq(text_of("last in"), "first file B deep last");
}

Test(text, the_end_of_text_token_stands_between_files) {
    put_text("a.txt", "the");
    put_text("b.txt", "h");
    put_bytes("c.bin", (uint16_t[]){1}, 2);
    put_bytes("d.bin", (uint16_t[]){2}, 2);
    stc_dataset_options options = {.tokenizer = bpe_tokenizer()};
    cr_expect_str_eq(tokens_of(must_open("a.txt b.txt c.bin d.bin", options)),
                     "256 101 257 104 257 1 2");
}

Test(text, every_ordinary_variant_gives_the_clean_text) {
    static const struct {
        const char *bytes;
        size_t size;
    } variants[] = {
        {BYTES("z\né€😀\n")},
        {BYTES("\xef\xbb\xbfz\né€😀\n")},
        {BYTES("z\r\né€😀\r\n")},
        {BYTES("z\r\né€😀\n")},
        {BYTES("z\ré€😀\r")},
        {BYTES("\xff\xfez\0\r\0\n\0\xe9\0\xac\x20\x3d\xd8\0\xde\r\0\n\0")},
        {BYTES("\xfe\xff\0z\0\n\0\xe9\x20\xac\xd8\x3d\xde\0\0\n")},
    };
    for (int index = 0; index < STC_COUNT(variants); index++) {
        put_bytes("a.txt", variants[index].bytes, variants[index].size);
        cr_expect_str_eq(text_of("a.txt"), "z\né€😀\n", "variant %d", index);
    }
}

Test(text, a_line_end_or_a_character_may_straddle_two_windows) {
    put_text("a.txt", "\n%*s\r\nx\ry", WINDOW_BYTES - 2, "");
    cr_expect_str_eq(text_of("a.txt") + WINDOW_BYTES - 2, " \nx\ry");

    // After the mark, the second window starts at unit 1 + WINDOW_BYTES / 2.
    enum { UNITS = WINDOW_BYTES / 2 + 3 };
    static const uint16_t straddlers[][2] = {{'\r', '\n'}, {0xd83d, 0xde00}};
    uint16_t *units = scratch_keep(calloc(UNITS, 2));
    for (int index = 0; index < 2; index++) {
        for (int at = 0; at < UNITS; at++)
            units[at] = at > 1 ? 0x20ac : at ? '\n' : 0xfeff; // a euro sign grows to three bytes
        memcpy(units + WINDOW_BYTES / 2, straddlers[index], 4);
        put_bytes("a.txt", units, sizeof(uint16_t) * UNITS);
        cr_expect_str_eq(text_of("a.txt") + 1 + (size_t)3 * (WINDOW_BYTES / 2 - 3),
                         index ? "€😀€" : "€\n€");
    }
}

Test(text, a_large_clean_file_of_bytes_is_read_where_it_lies) {
    put_text("a.txt", "%*s\n", WINDOW_BYTES, "");
    stc_dataset *dataset = must_open("a.txt", (stc_dataset_options){.tokenizer = byte_tokenizer()});
    cr_expect_eq(ids_of(dataset)[WINDOW_BYTES], '\n');

    put_text("a.txt", "shorter");
    stc_batch batch;
    stc_status status = stc_dataset_batch(dataset, 0, 1, &batch);
    cr_expect(strstr(stc_status_message(status), "a.txt has changed"));
    stc_status_free(status);
}

Test(text, a_file_of_several_windows_gives_the_tokens_of_the_whole) {
    enum { SIZE = WINDOW_BYTES + 4000 };
    char *text = scratch_keep(calloc(SIZE + 16, 1));
    for (char *end = text; end < text + SIZE;)
        end = stpcpy(end, "thé  other\n\n");
    put_text("a.txt", "%s", text);
    stc_tokens whole = {0};
    must_succeed(
        stc_tokenizer_encode(bpe_tokenizer(), text, (int64_t)strlen(text), STC_BARE, &whole));
    stc_dataset *dataset = must_open("a.txt", (stc_dataset_options){.tokenizer = bpe_tokenizer()});
    cr_assert_eq(stc_dataset_describe(dataset).tokens, whole.count);
    cr_expect_eq(memcmp(ids_of(dataset), whole.ids, sizeof(int32_t) * (size_t)whole.count), 0);
    stc_tokens_clear(&whole);
}

Test(text, many_tokens_go_to_a_temporary_file_that_has_no_name) {
    enum { SIZE = 5 << 20 };
    char *text = scratch_keep(calloc(SIZE + 1, 1));
    for (int at = 0; at < SIZE; at++)
        text[at] = (char)('a' + at % 23);
    put_text("a.txt", "\xef\xbb\xbf%s", text);
    cr_assert_eq(setenv("TMPDIR", "temporary", 1), 0);
    stc_status status = try_to_open("a.txt", (stc_dataset_options){.tokenizer = byte_tokenizer()});
    cr_expect(stc_status_code(status) == STC_IO_FAILED &&
              strstr(stc_status_message(status), "set TMPDIR"));
    stc_status_free(status);

    must_succeed(stc_folder_create("temporary"));
    cr_expect_eq(strcmp(text_of("a.txt"), text), 0);
    cr_expect_eq(remove("temporary"), 0, "the folder is not empty");
}

Test(text, what_is_not_text_is_refused_by_name) {
    static const bad_file files[] = {
        {"empty.txt", BYTES(""), "is empty"},
        {"mark.txt", BYTES("\xef\xbb\xbf"), "is empty"},
        {"one.txt", BYTES("x"), "single token"},
        {"pointer.txt", BYTES("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
        {"packed.txt", BYTES("\x1f\x8b\x08\0"), "gzip"},
        {"table", BYTES("PAR1\x15\x04"), "Parquet"},
        {"a.pkl", BYTES("\x80\x04\x95"), "pickle"},
        {"a.pt", BYTES("PK\x03\x04"), "pickle"},
        {"unmarked.txt", BYTES("a\0b\0"), "zero byte at offset 1"},
        {"utf32.txt", BYTES("\xff\xfe\0\0z\0\0\0"), "UTF-32"},
        {"cut.txt", BYTES("\xff\xfez\0z"), "ends within a character"},
        {"half.txt", BYTES("\xff\xfez\0\x3d\xd8"), "half a UTF-16 character at byte 4"},
        {"wide.txt", BYTES("a\nb\né"), "line 3: token 195 is outside"},
    };
    must_refuse_files(files, STC_COUNT(files),
                      (stc_dataset_options){.vocabulary = 128, .tokenizer = byte_tokenizer()});
}

Test(text, what_a_tokenizer_or_a_model_cannot_take_is_refused_by_its_line) {
    stc_dataset_options options = {.vocabulary = 256, .tokenizer = bpe_tokenizer()};
    put_text("a.txt", "a\n%*s\ncaf\xe9\n", WINDOW_BYTES, "x");
    must_refuse(try_to_open("a.txt", options), "a.txt, line 3: ");
    must_refuse(try_to_open("a.txt", options), "UTF-8");
    put_text("a.txt", "one\ntwo\nthree\nfour\n");
    must_refuse(try_to_open("a.txt", options), "a.txt, line 3: token 256 is outside");
    must_refuse(try_to_open("a.txt", (stc_dataset_options){.why_no_tokenizer = "it is lost"}),
                "a.txt: text needs a tokenizer, but it is lost");
}

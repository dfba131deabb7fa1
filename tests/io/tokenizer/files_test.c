#include "samples.h"

#include <utf8proc.h>

TOKENIZER_SUITE(files);

static const char *role_of(const stc_tokenizer *tokenizer, stc_token_role role) {
    int32_t id = stc_tokenizer_role(tokenizer, role);
    return id == STC_NO_TOKEN ? "none" : stc_tokenizer_spelling(tokenizer, id);
}

Test(files, beside_a_tokenizer_json_are_read_unless_it_has_another_name) {
    put_bpe("", "");
    put_text("model/tokenizer.json", "%s", contents_of("tokenizer.json", NULL));
    put_text("model/mine.json", "%s", contents_of("tokenizer.json", NULL));
    put_json("model/tokenizer_config.json", "{'eos_token': '<end>'}");
    cr_expect_str_eq(role_of(opened("model/"), STC_TOKEN_END), "<end>");
    cr_expect_str_eq(role_of(opened("model/tokenizer.json"), STC_TOKEN_END), "<end>");
    cr_expect_str_eq(role_of(opened("model/mine.json"), STC_TOKEN_END), "none");
    cr_expect_str_eq(role_of(opened("tokenizer.json"), STC_TOKEN_END), "none");
}

Test(files, that_name_no_role_leave_it_to_the_customary_token) {
    const stc_tokenizer *bert =
        sample_wordpiece("", "'added_tokens': ['[CLS]', '[SEP]', '[MASK]']");
    cr_expect_str_eq(role_of(bert, STC_TOKEN_BEGIN), "[CLS]");
    cr_expect_str_eq(role_of(bert, STC_TOKEN_END), "[SEP]");
    cr_expect_str_eq(role_of(bert, STC_TOKEN_MASK), "[MASK]");
    cr_expect_str_eq(role_of(bert, STC_TOKEN_PADDING), "none");

    put_json("tokenizer_config.json", "{'bos_token': null}");
    const stc_tokenizer *qwen = sample_bpe("", "'added_tokens': ['<|endoftext|>']");
    cr_expect_str_eq(role_of(qwen, STC_TOKEN_END), "<|endoftext|>");
    cr_expect_str_eq(role_of(qwen, STC_TOKEN_BEGIN), "none");
}

Test(files, let_the_map_win_only_over_an_older_config) {
    put_bpe("", "");
    put_json("special_tokens_map.json", "{'eos_token': {'content': '<map>'}, 'pad_token': '<p>'}");
    put_json("tokenizer_config.json", "{'eos_token': '<config>'}");
    cr_expect_str_eq(role_of(opened("."), STC_TOKEN_END), "<map>");
    put_json("tokenizer_config.json", "{'eos_token': '<config>', 'added_tokens_decoder': {}}");
    cr_expect_str_eq(role_of(opened("."), STC_TOKEN_END), "<config>");
    cr_expect_str_eq(role_of(opened("."), STC_TOKEN_PADDING), "<p>");
}

Test(files, add_the_tokens_that_only_the_config_has) {
    put_json("tokenizer_config.json",
             "{'added_tokens_decoder': {'257': {'content': '<b>'}, '256': {'content': '<a>'}},"
             " 'additional_special_tokens': ['<c>'], 'extra_special_tokens': {'image': '<d>'}}");
    int32_t ids[] = {256, 257, 258, 259};
    cr_expect(
        same_ids(encoded(sample_bpe("", ""), "<a><b><c><d>", STC_BARE), &(stc_tokens){ids, 4, 4}));
}

// With a byte-order mark and CRLF. No character here needs two units of UTF-16.
static void save_as_windows_does(const char *path, bool wide) {
    const char *text = formatted("\ufeff%s", contents_of(path, NULL));
    uint8_t *bytes = scratch_keep(calloc(strlen(text), 4)), *end = bytes;
    while (*text) {
        int32_t points[2] = {'\r'};
        text += utf8proc_iterate((const uint8_t *)text, -1, &points[1]);
        for (int index = points[1] != '\n'; index < 2; index++) {
            if (wide) {
                *end++ = (uint8_t)points[index];
                *end++ = (uint8_t)(points[index] >> 8);
            } else {
                end += utf8proc_encode_char(points[index], end);
            }
        }
    }
    put_bytes(path, bytes, (size_t)(end - bytes));
}

Test(files, from_windows_read_and_save_as_the_clean_ones) {
    static const char *const names[] = {"tokenizer.json", "tokenizer_config.json",
                                        "chat_template.jinja"};
    for (int wide = 0; wide < 2; wide++) {
        put_json(names[1], "{\n'eos_token': '<é>'\n}\n");
        put_text(names[2], "{{ 'é' }}\n");
        const stc_tokenizer *clean = sample_bpe("Ġ a", "");
        const char *texts[STC_COUNT(names)];
        for (int index = 0; index < STC_COUNT(names); index++) {
            texts[index] = contents_of(names[index], NULL);
            save_as_windows_does(names[index], wide);
        }
        const stc_tokenizer *tokenizer = opened(".");
        expect_tokens(tokenizer, " a<é>", "Ġa|<é>");
        cr_expect_eq(stc_tokenizer_digest(tokenizer), stc_tokenizer_digest(clean));
        must_succeed(stc_tokenizer_save(tokenizer, "."));
        for (int index = 0; index < STC_COUNT(names); index++)
            cr_expect_str_eq(contents_of(names[index], NULL), texts[index]);
    }
}

Test(files, are_saved_as_they_were_opened_in_place_of_another_tokenizers) {
    put_text("merges.txt", "a b\r\n");
    put_bytes("chat_template.jinja", "", 0);
    const stc_tokenizer *tokenizer = sample_bpe("a b", "");
    const char *text = contents_of("tokenizer.json", NULL);
    put_bpe("b c", "");
    put_text("out/tokenizer_config.json", "{}");
    put_text("out/config.json", "{}");

    must_succeed(stc_tokenizer_save(tokenizer, "out"));
    cr_expect_str_eq(contents_of("out/tokenizer.json", NULL), text);
    cr_expect(same_contents("out/merges.txt", "merges.txt"));
    cr_expect(!exists("out/tokenizer_config.json") && exists("out/config.json"));
    cr_expect_eq(stc_tokenizer_digest(opened("out")), stc_tokenizer_digest(tokenizer));
}

Test(files, that_change_the_ids_change_the_digest) {
    uint64_t digest = stc_tokenizer_digest(sample_bpe("a b", ""));
    cr_expect_neq(stc_tokenizer_digest(sample_bpe("a c", "")), digest);
    put_json("special_tokens_map.json", "{'eos_token': '<e>'}");
    cr_expect_neq(stc_tokenizer_digest(sample_bpe("a b", "")), digest);
}

Test(files, all_list_the_tokens_that_extend_a_tokenizer_and_no_id_moves) {
    put_json("tokenizer_config.json",
             "{'added_tokens_decoder': {'257': {'content': '<old>', 'special': true}}}");
    put_json("added_tokens.json", "{'<old>': 257}");
    const stc_tokenizer *base = sample_bpe("a b", "");
    stc_tokenizer *same = NULL, *extended = NULL;
    must_succeed(stc_tokenizer_extend(base, (const char *[]){"<old>", NULL}, &same));
    cr_expect_eq(stc_tokenizer_digest(same), stc_tokenizer_digest(base));
    must_refuse(stc_tokenizer_extend(base, (const char *[]){"", NULL}, &extended), "empty");
    must_succeed(
        stc_tokenizer_extend(base, (const char *[]){"<new>", "ab", "<new>", NULL}, &extended));
    must_succeed(stc_tokenizer_save(extended, "."));

    const stc_tokenizer *saved = opened(".");
    cr_expect_eq(stc_tokenizer_digest(saved), stc_tokenizer_digest(extended));
    expect_tokens(saved, "<old>ab<new>", "<old>|ab|<new>");
    cr_expect_eq(stc_tokenizer_find(saved, "ab"), 256);
    cr_expect_eq(stc_tokenizer_find(saved, "<old>"), 257);
    cr_expect(stc_tokenizer_size(saved) == 259 && stc_tokenizer_is_special(saved, 258));
    cr_expect(strstr(contents_of("tokenizer_config.json", NULL), "\"258\": {"));
    cr_expect(strstr(contents_of("added_tokens.json", NULL), "\"<new>\": 258"));
    stc_tokenizer_destroy(extended);
    stc_tokenizer_destroy(same);
}

Test(files, set_no_length_for_a_text) {
    put_json("tokenizer_config.json", "{'model_max_length': 1000000000000000019884624838656}");
    expect_tokens(
        sample_bpe("", "'truncation': {'max_length': 2}, 'padding': {'strategy': {'Fixed': 8}}"),
        "abc", "a|b|c");
}

#include "../samples.h"

TOKENIZER_SUITE(unigram);

Test(unigram, takes_the_tokens_with_the_greatest_sum) {
    const stc_tokenizer *tokenizer = sample_unigram(
        "['a', -2], ['b', -2], ['c', -2], ['▁a', -2], ['▁ab', -3], ['bc', -2.5], ['é', -1]", "");
    expect_tokens(tokenizer, "ab abc cé", "▁ab|▁a|bc|▁|c|é");
    expect_tokens(tokenizer, "a</s>b </s>", "▁a|</s>|▁|b|▁|</s>");
}

Test(unigram, settles_a_tie_for_the_longest_last_token) {
    expect_tokens(sample_unigram("['a', -2], ['aa', -3]", ""), "aaa", "▁|a|aa");
}

// Read exactly, these scores would tie.
Test(unigram, reads_scores_as_the_package_does) {
    expect_tokens(sample_unigram("['-', -10.638551712036133], ['--', -12.752594947814941]", ""),
                  "-------", "▁|--|--|--|-");
}

Test(unigram, fuses_unknown_characters_within_a_word) {
    const stc_tokenizer *tokenizer = sample_unigram("['a', -2], ['xy', -50]", "");
    expect_tokens(tokenizer, "猫犬a猫 猫", "▁|<unk>|a|<unk>|▁|<unk>");
    expect_tokens(tokenizer, "yxyx", "▁|<unk>|xy|<unk>");
}

Test(unigram, gives_a_repeated_token_its_last_id_and_decodes_both) {
    const stc_tokenizer *tokenizer =
        sample_unigram("['a', -1], ['a', -9], ['', 0]", "'added_tokens': ['<new>']");
    const stc_tokens *tokens = encoded(tokenizer, "a<new>", STC_BARE);
    cr_expect(same_ids(tokens, &(stc_tokens){(int32_t[]){2, 4, 6}, 3, 0}));
    cr_expect_str_eq(stc_tokenizer_spelling(tokenizer, 3), "a");
}

Test(unigram, with_no_unknown_token_refuses_what_it_cannot_cover) {
    const stc_tokenizer *tokenizer = sample_unigram("['a', -2]", "'model': {'unk_id': null}");
    expect_tokens(tokenizer, "a", "▁|a");
    must_refuse(stc_tokenizer_encode(tokenizer, "aé", 3, STC_BARE, new_tokens()),
                "no token for U+00E9");
}

Test(unigram, refuses_bad_settings) {
    static const char *const cases[][2] = {
        {"'model': {'unk_id': 3}", "model: 'unk_id' must be a whole number from 0 to 2"},
        {"'model': {'vocab': []}", "model: 'vocab' must be a list of tokens and their scores"},
        {"'model': {'vocab': [['a', 0], ['b']]}", "vocab[1]: expected a token and its score"},
        {"'model': {'byte_fallback': 1}", "'byte_fallback' must be true or false"},
        {"'decoder': {'type': 'Metaspace', 'replacement': 'ab'}", "must be one character"},
        {"'decoder': {'type': 'Metaspace', 'prepend_scheme': 'x'}", "always, first or never"},
        {"'decoder': {'type': 'Metaspace', 'prepend_scheme': 'first', 'add_prefix_space': false}",
         "'add_prefix_space' is false, but"},
        {"'normalizer': {'type': 'Strip'},"
         "'pre_tokenizer': {'type': 'Metaspace', 'prepend_scheme': 'first'}",
         "not after a step that may split a text or drop its start"},
        {"'normalizer': {'type': 'Replace', 'pattern': {'String': 'a'}}", "there is no 'content'"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++) {
        put_unigram("", cases[index][0]);
        expect_refused(cases[index][1]);
    }
}

// ---- Metaspace ----

static const char *metaspace(const char *settings) {
    return formatted("{'type': 'Metaspace', %s}", settings);
}

Test(unigram, metaspace_starts_each_word_with_its_mark) {
    expect_words("null", metaspace("'add_prefix_space': true"), "a  b▁c ", "▁a|▁|▁b|▁c|▁");
    expect_words("null", metaspace("'replacement': '_'"), " a_b", "_a|_b");
    expect_words("null", metaspace("'split': false"), "a b", "▁a▁b");
    expect_words("null", metaspace("'prepend_scheme': 'never'"), "a b", "a|▁b");
    expect_words("null", metaspace("'prepend_scheme': 'always'"), "a[SEP]b", "▁a|[SEP]|▁b");
    expect_words("null", metaspace("'prepend_scheme': 'first'"), "a[SEP]b", "▁a|[SEP]|b");
    expect_words("null", metaspace("'prepend_scheme': 'first'"), "[SEP]b", "[SEP]|b");
}

Test(unigram, replace_and_strip_rewrite_runs_of_spaces) {
    expect_words("{'type': 'Replace', 'pattern': {'Regex': ' {2,}'}, 'content': '_'}", "null",
                 "   a b  c  ", "_a b_c_");
    expect_words("{'type': 'Replace', 'pattern': {'String': 'a.'}, 'content': ''}", "null",
                 "aa.ba.", "ab");
    expect_words("{'type': 'Strip', 'strip_left': true, 'strip_right': true}", "null",
                 "\n a  b\u3000[SEP] c", "a  b|[SEP]|c");
    expect_words("{'type': 'Strip', 'strip_left': false, 'strip_right': true}", "null", " a ",
                 " a");
}

static void expect_decoded(const stc_tokenizer *tokenizer, const char *text, const char *expected) {
    const stc_tokens *tokens = encoded(tokenizer, text, STC_BARE);
    cr_expect_str_eq(decoded(tokenizer, tokens, true), expected);
    stc_decoder *decoder = NULL;
    const char *streamed = "", *piece = NULL;
    int64_t size = 0;
    must_succeed(stc_decoder_create(tokenizer, true, &decoder));
    for (int64_t at = 0; at <= tokens->count; at++) {
        bool last = at == tokens->count;
        must_succeed(stc_decoder_feed(decoder, tokens->ids + at, !last, last, &piece, &size));
        streamed = formatted("%s%s", streamed, piece);
    }
    cr_expect_str_eq(streamed, expected);
    stc_decoder_destroy(decoder);
}

Test(unigram, decodes_alike_at_once_and_token_by_token) {
    const char *pieces = "['▁a', -1], ['.', -1], ['n', -1], ['t', -1], ['\\u0027', -1]";
    expect_decoded(sample_unigram(pieces, ""), "</s>a  a . n't ", "a  a . n't ");
    put_json("tokenizer_config.json", "{'clean_up_tokenization_spaces': true}");
    expect_decoded(opened("."), "a  . a n ' t  n'", "a . an't  n'");
}

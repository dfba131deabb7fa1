#include "io/tokenizer/samples.h"

TOKENIZER_SUITE(pre_tokenizers);

// `pattern` is as it would be written outside JSON.
static char *split(const char *pattern, const char *behavior) {
    char *escaped = scratch_keep(calloc(2 * strlen(pattern) + 1, 1));
    for (char *end = escaped; *pattern; *end++ = *pattern++)
        if (*pattern == '\\')
            *end++ = '\\';
    return formatted("{'type': 'Split', 'pattern': {'Regex': '%s'}, 'behavior': %s}", escaped,
                     behavior);
}

static void expect_split(const char *pattern, const char *text, const char *words) {
    expect_words("null", split(pattern, "'Isolated'"), text, words);
}

Test(pre_tokenizers, byte_level_cuts_words_as_gpt2_does) {
    // The first four would join across words.
    const stc_tokenizer *tokenizer = sample_bpe("t ',t 1,1 .,s Ġ,Ġ i,Ġ Ġ,' s,' S,Ġ 1", "");
    expect_tokens(tokenizer, "it's   it1. 1'S  ", "i|t|'s|ĠĠ|Ġi|t|1|.|Ġ1|'|S|ĠĠ");
}

Test(pre_tokenizers, byte_level_puts_a_space_before_each_stretch_that_has_none) {
    const stc_tokenizer *tokenizer =
        sample_bpe("Ġ a", "'added_tokens': ['<s>'], 'pre_tokenizer': {'type': 'ByteLevel', "
                          "'add_prefix_space': true}");
    expect_tokens(tokenizer, "aa<s>a<s> a<s>", "Ġa|a|<s>|Ġa|<s>|Ġa|<s>");
    expect_tokens(tokenizer, "", "");
}

Test(pre_tokenizers, cut_by_kinds_of_character) {
    expect_words("null", "{'type': 'Digits'}", "a12٣ b4", "a|12٣| b|4");
    expect_words("null", "{'type': 'Digits', 'individual_digits': true}", "a12½ b", "a|1|2|½| b");
    expect_words("null", "{'type': 'WhitespaceSplit'}", " a.\u3000b\n\nc ", "a.|b|c");
    expect_words("null", "{'type': 'BertPreTokenizer'}", "$5..a€b «c»", "$|5|.|.|a€b|«|c|»");
}

Test(pre_tokenizers, split_keeps_matches_or_gaps_or_both) {
    static const char text[] = "12ab3-45";
    expect_words("null", split("\\d+", "'Isolated'"), text, "12|ab|3|-|45");
    expect_words("null", split("\\d+", "'Removed'"), text, "ab|-");
    expect_words("null", split("\\d+", "'Removed', 'invert': true"), text, "12|3|45");
    expect_words("null", "{'type': 'Split', 'pattern': {'String': '.+'}, 'behavior': 'Isolated'}",
                 "a..+b.", "a.|.+|b.");
}

Test(pre_tokenizers, patterns_have_the_classes_of_oniguruma) {
    expect_split("\\s+", "a\u180eb\xc2\x85\u2028c", "a\u180eb|\xc2\x85\u2028|c");
    expect_split("\\d{1,3}", "1234٣²", "123|4٣|²");
    expect_split("(?i:-ll|-s)", "a-LL-\u017f-l", "a|-LL|-\u017f|-l");
    expect_split("\\p{Lu}\\p{Ll}*|\\P{L}+", "OneÉté 1x", "One|Été| 1|x");
    // A letter of Unicode 16, which PCRE2 may be too old to know.
    expect_split("\\p{L}+", "a\U000105c0b!", "a\U000105c0b|!");
    expect_split("[^\\s\\p{L}]+", "a\U000105c0!", "a\U000105c0|!");
}

Test(pre_tokenizers, a_pattern_that_pcre2_would_read_otherwise_is_refused) {
    static const char *const cases[][2] = {
        {"a\\w", "`\\w` at offset 1 of the pattern is not implemented"},
        {"^a", "`^` at offset 0"},
        {"(?<=a)b", "`(?<=` at offset 0"},
        {"\\p{Han}", "`\\p{Han}` at offset 0"},
        {"[a[b]]", "`[b` at offset 2"},
        {"[\\S]", "`\\S` at offset 1"},
        {"a{,2}", "`{,2}` at offset 1"},
        {"a{1,2}+", "`{1,2}+` at offset 1"},
        {"(?i:ss)", "`ss` at offset 4 of the pattern is not implemented where case is ignored"},
        {"a\\", "`\\` at offset 1"},
        {"a*", "a pattern that can match no characters"},
        {"(a", "the pattern is not valid: missing closing parenthesis"},
        {"", "a pattern must have 1 to 4096 bytes"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++) {
        put_wordpiece("", formatted("'pre_tokenizer': %s", split(cases[index][0], "'Isolated'")));
        expect_refused(formatted("tokenizer.json: pre_tokenizer: Split: %s", cases[index][1]));
    }
}

Test(pre_tokenizers, a_match_may_outgrow_the_default_stack) {
    const stc_tokenizer *tokenizer =
        sample_wordpiece("c", formatted("'pre_tokenizer': %s", split("(?:a|bb)+", "'Removed'")));
    char *text = formatted("c%sc", repeated("abb", 50000));
    cr_expect_str_eq(decoded(tokenizer, encoded(tokenizer, text, STC_BARE), false), "c c");
}

Test(pre_tokenizers, a_pattern_that_backtracks_without_end_fails, .timeout = 60) {
    const stc_tokenizer *tokenizer =
        sample_wordpiece("", formatted("'pre_tokenizer': %s", split("(a|aa)+[bc]", "'Isolated'")));
    must_refuse(stc_tokenizer_encode(tokenizer, repeated("a", 80), 80, STC_BARE, new_tokens()),
                "pattern backtracks too much");
}

Test(pre_tokenizers, split_puts_a_delimiter_where_its_behavior_says) {
    static const char *const cases[][2] = {
        {"Removed", "to|the|inn"},
        {"Isolated", "to|-|the|-|-|inn"},
        {"MergedWithPrevious", "to-|the-|-|inn"},
        {"MergedWithNext", "to|-the|-|-inn"},
        {"Contiguous", "to|-|the|--|inn"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++)
        expect_words("null",
                     formatted("{'type': 'Split', 'pattern': {'String': '-'}, 'behavior': '%s'}",
                               cases[index][0]),
                     "to-the--inn", cases[index][1]);
}

#include "io/tokenizer/tokenizer.h"
#include "samples.h"

TOKENIZER_SUITE(continuation);

static char *continued(const stc_tokenizer *tokenizer, const char *first, const char *second) {
    stc_text_pair pair = {first, (int64_t)strlen(first), second, (int64_t)strlen(second)};
    stc_tokens *tokens = new_tokens();
    must_succeed(stc_tokenizer_encode_continuation(tokenizer, pair, tokens));
    char *spelled = formatted("%s", "");
    for (int64_t at = 0; at < tokens->count; at++)
        spelled = formatted("%s%s%s", spelled, at ? "|" : "",
                            stc_tokenizer_spelling(tokenizer, tokens->ids[at]));
    return spelled;
}

Test(continuation, has_a_dummy_prefix_only_where_the_joined_text_has_one) {
    static const char *const cases[][3] = {
        {"c", " a", "▁a"},     {"c\n", "a", "a"},           {"c<s>", "a", "▁a"}, {"", "a", "▁a"},
        {"c ", "a a", "a|▁a"}, {"c ", "a<s>a", "a|<s>|▁a"}, {"c", "", ""},
    };
    const stc_tokenizer *tokenizer = sample_sentencepiece("▁ a", "");
    for (int index = 0; index < STC_COUNT(cases); index++)
        cr_expect_str_eq(continued(tokenizer, cases[index][0], cases[index][1]), cases[index][2],
                         "case %d", index);
}

// Other ids would change the digest of the data, and such a run could not be resumed.
Test(continuation, is_a_text_of_its_own_under_unigram) {
    const stc_tokenizer *tokenizer = sample_unigram("['a', -2], ['b', -3]", "");
    cr_expect_str_eq(continued(tokenizer, "a", "b"), "▁|b");
}

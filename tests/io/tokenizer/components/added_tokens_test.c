#include "io/tokenizer/samples.h"

TOKENIZER_SUITE(added);

static const stc_tokenizer *with_added(const char *tokens) {
    return sample_bpe("a b", formatted("'added_tokens': [%s]", tokens));
}

Test(added, tokens_match_leftmost_and_then_longest) {
    const stc_tokenizer *tokenizer = with_added("'<s>', '<s>>>', '>>>>', 'b!'");
    expect_tokens(tokenizer, "<s>>>>", "<s>>>|>");
    expect_tokens(tokenizer, "<s>>a<s", "<s>|>|a|<|s");
    expect_tokens(tokenizer, "abab!<<s><s>", "ab|a|b!|<|<s>|<s>");
}

Test(added, tokens_have_the_id_in_the_vocabulary_or_else_the_next) {
    const stc_tokenizer *tokenizer =
        with_added("{'content': '<x>', 'special': false}, 'ab', '<y>', '<y>'");
    cr_expect_eq(stc_tokenizer_find(tokenizer, "ab"), 256);
    cr_expect_eq(stc_tokenizer_find(tokenizer, "<x>"), 257);
    cr_expect_eq(stc_tokenizer_find(tokenizer, "<y>"), 258);
    cr_expect_eq(stc_tokenizer_size(tokenizer), 259);
    cr_expect(stc_tokenizer_is_special(tokenizer, 258) &&
              !stc_tokenizer_is_special(tokenizer, 257));
}

Test(added, tokens_take_the_space_on_the_sides_that_they_name) {
    const stc_tokenizer *tokenizer =
        with_added("{'content': '<l>', 'lstrip': true}, {'content': '<r>', 'rstrip': true}");
    expect_tokens(tokenizer, "a \u3000\n<l> b", "a|<l>|Ġ|b");
    expect_tokens(tokenizer, "a <r> \u3000\nb", "a|Ġ|<r>|b");
    expect_tokens(tokenizer, "<r>  <l>  ", "<r>|<l>|Ġ|Ġ");
}

Test(added, single_words_do_not_match_within_a_word) {
    const stc_tokenizer *tokenizer = with_added("{'content': 'in', 'single_word': true}");
    expect_tokens(tokenizer, "in,in inn _in éin in", "in|,|in|Ġ|i|n|n|Ġ|_|i|n|Ġ|Ã|©|i|n|Ġ|in");
}

Test(added, tokens_are_sought_before_or_after_the_normalizer) {
    const stc_tokenizer *tokenizer = sample_bpe(
        "", "'normalizer': {'type': 'Lowercase'}, 'added_tokens': ["
            "{'content': 'AB', 'normalized': false}, {'content': 'Cd', 'normalized': true}]");
    expect_tokens(tokenizer, "ABAbCDcd", "AB|a|b|Cd|Cd");
}

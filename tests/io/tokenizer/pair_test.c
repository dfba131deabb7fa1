#include "samples.h"

TOKENIZER_SUITE(pairs);

static stc_text_pair pair_of(const char *first, const char *second) {
    return (stc_text_pair){first, (int64_t)strlen(first), second,
                           second ? (int64_t)strlen(second) : 0};
}

// `expected` has each token's spelling and type, and then "cut" if a text was truncated.
static void expect_pair(const stc_tokenizer *tokenizer, const char *first, const char *second,
                        int64_t max_length, const char *expected) {
    stc_tokens *tokens = new_tokens(), *types = new_tokens(), *untyped = new_tokens();
    stc_text_pair pair = pair_of(first, second);
    bool truncated = false;
    must_succeed(stc_tokenizer_encode_pair(tokenizer, pair, max_length, tokens, types, &truncated));
    cr_assert_eq(types->count, tokens->count);
    char *found = "";
    for (int64_t index = 0; index < tokens->count; index++)
        found = formatted("%s%s%s%d", found, index ? " " : "",
                          stc_tokenizer_spelling(tokenizer, tokens->ids[index]), types->ids[index]);
    found = formatted("%s%s", found, truncated ? " cut" : "");
    cr_expect_str_eq(found, expected, "'%s', not '%s'", found, expected);
    must_succeed(stc_tokenizer_encode_pair(tokenizer, pair, max_length, untyped, NULL, NULL));
    cr_expect(same_ids(untyped, tokens));
}

static const stc_tokenizer *with_processor(const char *processor) {
    return sample_wordpiece("a,b,c,d,e", formatted("'post_processor': %s", processor));
}

static const char *template_with_pair(const char *pair) {
    return formatted("{'type': 'TemplateProcessing', 'special_tokens': {'x': {'ids': [2, 1]}},"
                     " 'single': [{'Sequence': {'id': 'A', 'type_id': 3}}], 'pair': [%s]}",
                     pair);
}

Test(pairs, take_the_tokens_and_types_of_each_post_processor) {
    const stc_tokenizer *bert = sample_wordpiece("a,b,c", "");
    expect_pair(bert, "a b", "c", 0, "[CLS]0 a0 b0 [SEP]0 c1 [SEP]1");
    expect_pair(bert, "a", NULL, 0, "[CLS]0 a0 [SEP]0");
    expect_pair(bert, "a", "", 0, "[CLS]0 a0 [SEP]0");
    expect_pair(bert, "", " ", 0, "[CLS]0 [SEP]0 [SEP]1");
    expect_pair(with_processor("{'type': 'RobertaProcessing', 'cls': ['', 1], 'sep': ['', 2]}"),
                "a", "b", 0, "[CLS]0 a0 [SEP]0 [SEP]0 b0 [SEP]0");
    expect_pair(with_processor("null"), "a", "b", 0, "a0 b1");
    expect_pair(with_processor("{'type': 'ByteLevel'}"), "a", "b", 0, "a0 b1");
    const stc_tokenizer *swapped = with_processor(template_with_pair(
        "{'Sequence': {'id': 'B', 'type_id': 2}}, {'SpecialToken': {'id': 'x', 'type_id': 1}},"
        "{'Sequence': {'id': 'A', 'type_id': 0}}"));
    expect_pair(swapped, "a", "b", 0, "b2 [SEP]1 [CLS]1 a0");
    expect_pair(swapped, "a", NULL, 0, "a3");
}

Test(pairs, lose_tokens_from_the_longer_text_first) {
    const stc_tokenizer *bert = sample_wordpiece("a,b,c,d,e", "");
    expect_pair(bert, "a b c", "d e", 8, "[CLS]0 a0 b0 c0 [SEP]0 d1 e1 [SEP]1");
    expect_pair(bert, "a b c d", "e", 7, "[CLS]0 a0 b0 c0 [SEP]0 e1 [SEP]1 cut");
    expect_pair(bert, "a b c", "d e", 6, "[CLS]0 a0 b0 [SEP]0 d1 [SEP]1 cut");
    expect_pair(bert, "a b", "d e", 6, "[CLS]0 a0 [SEP]0 d1 e1 [SEP]1 cut");
    expect_pair(bert, "a b", "d e", 3, "[CLS]0 [SEP]0 [SEP]1 cut");
    expect_pair(bert, "a b c", NULL, 4, "[CLS]0 a0 b0 [SEP]0 cut");
}

Test(pairs, are_truncated_on_the_side_that_the_files_name) {
    const stc_tokenizer *left = sample_wordpiece("a,b,c", "'truncation': {'direction': 'Left'}");
    expect_pair(left, "a b", "b c", 5, "[CLS]0 b0 [SEP]0 c1 [SEP]1 cut");
    put_json("tokenizer_config.json", "{'truncation_side': 'right'}");
    expect_pair(opened("."), "a b", NULL, 3, "[CLS]0 a0 [SEP]0 cut");
    put_json("tokenizer_config.json", "{'truncation_side': 'left'}");
    expect_pair(sample_wordpiece("a,b", ""), "a b", NULL, 3, "[CLS]0 b0 [SEP]0 cut");
}

Test(pairs, that_are_refused_append_nothing) {
    const stc_tokenizer *bert = sample_wordpiece("a", "");
    stc_tokens *tokens = encoded(bert, "a", STC_BARE), *types = encoded(bert, "a a", STC_BARE);
    must_refuse(stc_tokenizer_encode_pair(bert, pair_of("a", "a"), 2, tokens, types, NULL),
                "a length of 2 has no room for the 3 special tokens around a pair of texts");
    must_refuse(stc_tokenizer_encode_pair(bert, pair_of("a", "\xff"), 0, tokens, types, NULL),
                "the second text: the text is not UTF-8");
    must_refuse(stc_tokenizer_encode_pair(with_processor(template_with_pair("")), pair_of("a", "a"),
                                          0, tokens, types, NULL),
                "takes no pairs of texts");
    cr_expect(tokens->count == 1 && types->count == 2);
}

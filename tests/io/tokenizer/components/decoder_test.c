#include "io/tokenizer/samples.h"

TOKENIZER_SUITE(decoder);

static char *decoded_ids(const stc_tokenizer *tokenizer, int32_t *ids, int64_t count) {
    return decoded(tokenizer, &(stc_tokens){ids, count, count}, false);
}

Test(decoder, gives_back_the_text_with_or_without_special_tokens) {
    const stc_tokenizer *tokenizer = sample_bpe("Ġ a,Ã ©", "'added_tokens': ['<a b>']");
    const stc_tokens *tokens = encoded(tokenizer, "é a\r\n<a b>猫😀\u00ad", STC_BARE);
    cr_expect_str_eq(decoded(tokenizer, tokens, false), "é a\r\n<a b>猫😀\u00ad");
    cr_expect_str_eq(decoded(tokenizer, tokens, true), "é a\r\n猫😀\u00ad");
}

Test(decoder, holds_back_a_character_until_it_is_whole) {
    static const struct {
        int32_t id;
        bool last;
        const char *text;
    } steps[] = {{0xe7, false, ""}, {0x8c, false, ""},      {0xab, false, "猫"},
                 {0xe7, false, ""}, {0x8c, true, "\ufffd"}, {0xab, false, "\ufffd"}};
    stc_decoder *decoder = NULL;
    must_succeed(stc_decoder_create(opened("bytes"), false, &decoder));
    for (int index = 0; index < STC_COUNT(steps); index++) {
        const char *text = NULL;
        int64_t size = 0;
        must_succeed(
            stc_decoder_feed(decoder, &steps[index].id, 1, steps[index].last, &text, &size));
        cr_expect_str_eq(text, steps[index].text, "step %d gave '%s'", index, text);
    }
    stc_decoder_destroy(decoder);
}

Test(decoder, replaces_each_broken_character_once_and_skips_unknown_ids) {
    int32_t ids[] = {0xf0, 0x9f, 0x98, 'a', 0xc0, 0x80, 256, -1, 'b', 0xed, 0xa0};
    cr_expect_str_eq(decoded_ids(opened("bytes"), ids, STC_COUNT(ids)),
                     "\ufffda\ufffd\ufffdb\ufffd\ufffd");
}

Test(decoder, joins_word_pieces_and_tidies_punctuation) {
    static const char tokens[] = "inn,##s,.";
    int32_t ids[] = {4, 3, 4, 5, 3};
    cr_expect_str_eq(decoded_ids(sample_wordpiece(tokens, ""), ids, 5), "##s inns. inn");
    const char *untidy = "'decoder': {'type': 'WordPiece', 'cleanup': false}";
    cr_expect_str_eq(decoded_ids(sample_wordpiece(tokens, untidy), ids, 5), "##s inns . inn");
    cr_expect_str_eq(decoded_ids(sample_wordpiece(tokens, "'decoder': null"), ids, 5),
                     "##s inn ##s . inn");
}

// tests/parity holds such tokenizers against the package.
#include "io/tokenizer/limits.h"
#include "io/tokenizer/samples.h"

TOKENIZER_SUITE(character_bpe);

#define METASPACE(scheme)                                                                          \
    "'normalizer': null, "                                                                         \
    "'pre_tokenizer': {'type': 'Metaspace', 'split': false, 'prepend_scheme': '" scheme "'}"

Test(character_bpe, merges_characters_and_spells_the_others_in_bytes) {
    expect_tokens(sample_sentencepiece("▁ a,▁a b,é é,▁ ▁", ""), "ab ééé\n猫  c",
                  "▁ab|▁|éé|é|<0x0A>|<0xE7>|<0x8C>|<0xAB>|▁▁|c");
}

Test(character_bpe, a_merge_may_span_a_space_or_take_a_byte) {
    expect_tokens(sample_sentencepiece("a ▁,a▁ b", ""), "ca b", "▁|c|a▁b");
    expect_tokens(sample_sentencepiece("a <0x0A>,a<0x0A> b", ""), "a\nb", "▁|a<0x0A>b");
}

Test(character_bpe, each_spelling_puts_the_dummy_prefix_in_its_own_places) {
    static const char *const cases[][2] = {
        {"", "▁|▁|a|<s>|▁|b"},
        {METASPACE("always"), "▁|a|<s>|▁|b"},
        {METASPACE("first"), "▁|a|<s>|b"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++)
        expect_tokens(sample_sentencepiece("", cases[index][0]), " a<s>b", cases[index][1]);
    expect_tokens(sample_sentencepiece("", METASPACE("never")), "a b", "a|▁|b");
}

Test(character_bpe, a_character_with_no_bytes_is_unknown_or_dropped) {
    static const char *const cases[][2] = {
        {"'byte_fallback': false", "▁|a|<unk>|b"},
        {"'byte_fallback': false, 'fuse_unk': false", "▁|a|<unk>|<unk>|b"},
        {"'byte_fallback': false, 'unk_token': null", "▁|ab"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++)
        expect_tokens(sample_sentencepiece("a b", formatted("'model': {%s}", cases[index][0])),
                      "a猫xb", cases[index][1]);
}

Test(character_bpe, takes_a_text_beyond_the_limit_of_a_word_and_holds_back_one_word) {
    enum { WORDS = 4096 };
    const char *text = repeated("abcabcabcabcabca ", WORDS);
    stc_encoder *encoder = NULL;
    stc_tokens *tokens = new_tokens();
    must_succeed(stc_encoder_create(sample_sentencepiece("▁ a", ""), STC_BARE, &encoder));
    int64_t size = (int64_t)strlen(text), fed = 0, given = 0;
    for (; fed <= STC_MOST_WORD_BYTES; fed += size, given += tokens->count) {
        tokens->count = 0;
        must_succeed(stc_encoder_feed(encoder, text, size, false, tokens));
    }
    cr_expect_eq(given, fed / size * WORDS * 16);
    stc_encoder_destroy(encoder);
}

Test(character_bpe, decodes_to_the_text_without_its_dummy_prefix) {
    const stc_tokenizer *tokenizer = sample_sentencepiece("▁ a", "");
    cr_expect_str_eq(decoded(tokenizer, encoded(tokenizer, " a\n猫 é", STC_BARE), false),
                     " a\n猫 é");
    int32_t broken[] = {'x', 0xe7, stc_tokenizer_find(tokenizer, "▁a"), 'y'};
    cr_expect_str_eq(decoded(tokenizer, &(stc_tokens){broken, 4, 4}, false), "\ufffd\ufffd ay");
}

Test(character_bpe, a_decoder_that_was_flushed_after_a_prompt_gives_only_what_follows) {
    const stc_tokenizer *tokenizer = sample_sentencepiece("▁ a", "");
    const stc_tokens *prompt = encoded(tokenizer, "a\n", STC_BARE);
    stc_decoder *decoder = NULL;
    const char *text = NULL;
    int64_t size = 0;
    must_succeed(stc_decoder_create(tokenizer, true, &decoder));
    must_succeed(stc_decoder_feed(decoder, prompt->ids, prompt->count, false, &text, &size));
    cr_expect_str_eq(text, "a");
    must_succeed(stc_decoder_flush(decoder, &text, &size));
    cr_expect_str_eq(text, "\n");
    must_succeed(stc_decoder_feed(decoder, prompt->ids, 1, true, &text, &size));
    cr_expect_str_eq(text, " a");
    must_succeed(stc_decoder_feed(decoder, prompt->ids, 1, true, &text, &size));
    cr_expect_str_eq(text, "a");
    stc_decoder_destroy(decoder);
}

Test(character_bpe, a_token_that_is_added_is_found_within_a_word_and_changes_the_digest) {
    const stc_tokenizer *base = sample_sentencepiece("", "");
    stc_token_addition more[] = {{"<x, y>", false}, {"<s>", false}, {"b", false}, {"<e>", true}};
    stc_tokenizer *grown = NULL;
    must_succeed(stc_tokenizer_add_tokens(base, more, STC_COUNT(more), &grown));
    expect_tokens(grown, "a<x, y><e>", "▁|a|<x, y>|<e>");
    cr_expect_eq(stc_tokenizer_size(grown), stc_tokenizer_size(base) + 2);
    cr_expect_str_eq(decoded(grown, encoded(grown, "<s><x, y><e>", STC_BARE), true), "<x, y>");
    cr_expect_neq(stc_tokenizer_digest(grown), stc_tokenizer_digest(base));
    stc_tokenizer_destroy(grown);
    must_refuse(stc_tokenizer_add_tokens(base, &(stc_token_addition){"caf\xe9", false}, 1, &grown),
                "starts with \"caf\" is not UTF-8");
}

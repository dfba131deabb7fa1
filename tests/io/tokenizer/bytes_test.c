#include "samples.h"

TOKENIZER_SUITE(bytes);

Test(bytes, are_spelled_as_byte_level_vocabularies_spell_them) {
    const stc_tokenizer *bytes = opened("bytes"), *sample = sample_bpe("", "");
    cr_assert_eq(stc_tokenizer_size(bytes), STC_BYTE_TOKENS);
    for (int32_t id = 0; id < STC_BYTE_TOKENS; id++)
        cr_expect_str_eq(stc_tokenizer_spelling(bytes, id), stc_tokenizer_spelling(sample, id));
    expect_tokens(bytes, "A \n\u00ad", "A|Ġ|Ċ|Â|Ń");
}

Test(bytes, are_recognized_once_saved_unless_an_id_differs) {
    must_succeed(stc_tokenizer_save(opened("bytes"), "."));
    cr_expect(stc_tokenizer_is_bytes(opened(".")));
    cr_expect_eq(stc_tokenizer_digest(opened(".")), stc_tokenizer_digest(opened("bytes")));

    char *text = contents_of("tokenizer.json", NULL);
    strstr(text, "\"A\": 65")[6] = '6';
    strstr(text, "\"B\": 66")[6] = '5';
    put_text("swapped.json", "%s", text);
    cr_expect_not(stc_tokenizer_is_bytes(opened("swapped.json")));
    cr_expect_not(stc_tokenizer_is_bytes(sample_bpe("a b", "")));
}

#include "io/tokenizer/samples.h"

#include <utf8proc.h>

TOKENIZER_SUITE(normalizers);

static void expect_normal(const char *normalizer, const char *text, const char *normal) {
    expect_words(normalizer, "null", text, normal);
}

Test(normalizers, nfc_orders_marks_and_composes) {
    static const char nfc[] = "{'type': 'NFC'}";
    expect_normal(nfc, "e\u0301 \u212b \u1112\u1161\u11ab", "\u00e9 \u00c5 \ud55c");
    expect_normal(nfc, "d\u0307\u0323 \u0301", "\u1e0d\u0307 \u0301");
    expect_normal(nfc, "\u0958", "\u0915\u093c"); // which is excluded from composition
}

// These are all older than any version of Unicode in the package or in utf8proc.
Test(normalizers, normal_forms_equal_those_of_utf8proc) {
    static const int32_t points[] = {'a',   'd',   'o',    0xe9,   0x1d6,  0x301,  0x304,  0x307,
                                     0x31b, 0x323, 0x344,  0x345,  0x3b1,  0x93c,  0x958,  0xb3e,
                                     0xb47, 0xf73, 0x1100, 0x1161, 0x11a8, 0x1f82, 0xac00, 0x1d160};
    for (int round = 0; round < 60; round++) {
        uint8_t text[4 * 16 + 1] = {0}, *end = text;
        for (int index = 0; index < 16; index++)
            end += utf8proc_encode_char(points[draw(STC_COUNT(points))], end);
        expect_normal("{'type': 'NFC'}", (char *)text, scratch_keep(utf8proc_NFC(text)));
        expect_normal("{'type': 'NFD'}", (char *)text, scratch_keep(utf8proc_NFD(text)));
    }
}

Test(normalizers, lowercase_goes_by_the_character) {
    // The last is a capital of Unicode 16.
    expect_normal("{'type': 'Lowercase'}", "AZ İ ΟΔΟΣ ẞ Ⱥ \ua7cb", "az i\u0307 οδοσ ß ⱥ \u0264");
}

Test(normalizers, berts_takes_the_steps_that_its_flags_name) {
    static const char bert[] = "{'type': 'BertNormalizer', %s}", text[] = "É\t\x01\u200b猫\ufffd";
    expect_normal(formatted(bert, "'strip_accents': null"), text, "e  猫 ");
    expect_normal(formatted(bert, "'lowercase': false"), text, "É  猫 ");
    expect_normal(formatted(bert, "'strip_accents': false"), text, "é  猫 ");
    expect_normal(formatted(bert, "'handle_chinese_chars': false"), text, "e 猫");
    expect_normal(formatted(bert, "'clean_text': false"), text, "e\t\x01\u200b 猫 \ufffd");
}

Test(normalizers, have_room_for_the_characters_that_grow_the_most) {
    const stc_tokenizer *tokenizer = sample_bpe("", "'normalizer': {'type': 'NFD'}");
    cr_expect_eq(encoded(tokenizer, repeated("\u0390", 999), STC_BARE)->count, 6L * 999);
    cr_expect_eq(encoded(tokenizer, repeated("\U0001d160", 999), STC_BARE)->count, 12L * 999);
}

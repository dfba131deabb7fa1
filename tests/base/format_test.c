#include <stagecoach/format.h>

#include <criterion/criterion.h>
#include <string.h>

#define BAD STC_UTF8_REPLACEMENT

Test(utf8, replaces_what_is_no_character_and_keeps_the_rest) {
    static const char *const cases[][2] = {
        {"aé€😀\xf4\x8f\xbf\xbf", "aé€😀\xf4\x8f\xbf\xbf"},
        {"\x80z\xff", BAD "z" BAD},
        {"\xe2\x82z\xf0\x9f\x98", BAD "z" BAD}, // cut short
        {"\xc0\xaf\xe0\x80", BAD BAD BAD BAD},  // overlong
        {"\xed\xa0\x80", BAD BAD BAD},          // a surrogate
        {"\xf4\x90\x80\x80", BAD BAD BAD BAD},  // past U+10FFFF
    };
    for (int index = 0; index < STC_COUNT(cases); index++) {
        char valid[64] = "";
        char *end = valid;
        for (const char *rest = cases[index][0]; *rest;) {
            stc_utf8_character character = stc_utf8_first(rest, strlen(rest));
            end = mempcpy(end, character.text, character.size);
            rest += character.consumed;
        }
        cr_expect_str_eq(valid, cases[index][1], "case %d", index);
    }
}

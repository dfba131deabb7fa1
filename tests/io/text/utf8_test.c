#include "io/scratch.h"

#include "io/text/utf8.h"

Test(utf8_text, a_character_is_whole_or_unfinished_or_a_run_of_bad_bytes) {
    static const struct {
        const char *bytes;
        int measure;
    } cases[] = {
        {"a\x80", 1},
        {"é\x80", 2},
        {"\xef\xbf\xbf", 3},
        {"\xf4\x8f\xbf\xbf", 4},
        {"\xc2", 0},
        {"\xe0", 0},
        {"\xed", 0},
        {"\xe0\xa0", 0},
        {"\xf0\x90\x80", 0},
        {"\x80", -1},
        {"\xc0\xaf", -1},
        {"\xf5", -1},
        {"\xe0\x9f", -1},
        {"\xed\xa0\x80", -1},
        {"\xf4\x90\x80\x80", -1},
        {"\xe2\x82z", -2},
        {"\xf0\x9f\x98z", -3},
    };
    for (int index = 0; index < STC_COUNT(cases); index++)
        cr_expect_eq(stc_utf8_measure(cases[index].bytes, (int64_t)strlen(cases[index].bytes)),
                     cases[index].measure, "case %d", index);
}

// In place of src/io/tokenizer/pattern.c. No pattern is ever made, so none is ever matched.
#include "io/tokenizer/pattern.h"

static stc_status refuse(void) {
    return stc_fail(STC_INVALID, "this build has no PCRE2; use scripts/build for a tokenizer.json");
}

stc_status stc_pattern_compile(const char *source, bool literal, stc_pattern **out_pattern) {
    (void)source, (void)literal;
    *out_pattern = NULL;
    return refuse();
}

void stc_pattern_destroy(stc_pattern *pattern) {
    (void)pattern;
}

stc_status stc_matcher_create(const stc_pattern *pattern, stc_matcher **out_matcher) {
    (void)pattern;
    *out_matcher = NULL;
    return refuse();
}

void stc_matcher_destroy(stc_matcher *matcher) {
    (void)matcher;
}

stc_status stc_matcher_find(stc_matcher *matcher, const char *text, int64_t size, int64_t from,
                            bool ends, stc_match *out_match) {
    (void)matcher, (void)text, (void)size, (void)from, (void)ends, (void)out_match;
    return refuse();
}

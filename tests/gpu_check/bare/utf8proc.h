// The two functions of utf8proc that need no tables, for a machine that has no utf8proc. Only the
// normalizers of a tokenizer.json call the others, and the check reads none.
#ifndef STC_TESTS_BARE_UTF8PROC_H
#define STC_TESTS_BARE_UTF8PROC_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef uint8_t utf8proc_uint8_t;

static inline bool utf8proc_codepoint_valid(int32_t point) {
    return point >= 0 && point < 0x110000 && (point < 0xd800 || point > 0xdfff);
}

static inline int utf8proc_encode_char(int32_t point, utf8proc_uint8_t *out) {
    int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    out[0] = (utf8proc_uint8_t)((tail ? 0xff80 >> tail : 0) | point >> 6 * tail);
    for (int i = 1; i <= tail; i++)
        out[i] = (utf8proc_uint8_t)(0x80 | (point >> 6 * (tail - i) & 0x3f));
    return tail + 1;
}

typedef enum {
    UTF8PROC_CATEGORY_CN,
    UTF8PROC_CATEGORY_MC,
    UTF8PROC_CATEGORY_MN,
} utf8proc_category_t;

enum { UTF8PROC_STABLE, UTF8PROC_COMPOSE, UTF8PROC_DECOMPOSE };

typedef struct utf8proc_property_t {
    int combining_class;
} utf8proc_property_t;

static inline int32_t utf8proc_lacks_tables(int first, ...) {
    (void)first;
    fputs("this build has no Unicode tables; use scripts/build for a tokenizer.json\n", stderr);
    abort();
}

#define utf8proc_category(point) ((utf8proc_category_t)utf8proc_lacks_tables(point))
#define utf8proc_get_property(point) (&(utf8proc_property_t){utf8proc_lacks_tables(point)})
#define utf8proc_tolower(point) utf8proc_lacks_tables(point)
#define utf8proc_decompose_char(...) utf8proc_lacks_tables(0, __VA_ARGS__)
#define utf8proc_normalize_utf32(...) utf8proc_lacks_tables(0, __VA_ARGS__)

#endif

#include "io/jinja/values/strings.h"

#include "io/text/utf8.h"

enum { CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2, DOTTED_CAPITAL_I = 0x130, SHARP_S = 0xdf };

#define IS_AMONG(point, ranges) is_among((point), (ranges), STC_COUNT(ranges))

static bool is_among(int32_t point, const int32_t (*ranges)[2], int count) {
    for (int index = 0; index < count && point >= ranges[index][0]; index++)
        if (point <= ranges[index][1])
            return true;
    return false;
}

// The tables are Unicode's Other_Lowercase and Other_Uppercase, which utf8proc lacks.
static bool is_lower(int32_t point) {
    static const int32_t others[][2] = {
        {0xaa, 0xaa},       {0xba, 0xba},       {0x2b0, 0x2b8},     {0x2c0, 0x2c1},
        {0x2e0, 0x2e4},     {0x345, 0x345},     {0x37a, 0x37a},     {0x1d2c, 0x1d6a},
        {0x1d78, 0x1d78},   {0x1d9b, 0x1dbf},   {0x2071, 0x2071},   {0x207f, 0x207f},
        {0x2090, 0x209c},   {0x2170, 0x217f},   {0x24d0, 0x24e9},   {0x2c7c, 0x2c7d},
        {0xa69c, 0xa69d},   {0xa770, 0xa770},   {0xa7f8, 0xa7f9},   {0xab5c, 0xab5f},
        {0x10780, 0x10780}, {0x10783, 0x10785}, {0x10787, 0x107b0}, {0x107b2, 0x107ba},
    };
    return utf8proc_category(point) == UTF8PROC_CATEGORY_LL || IS_AMONG(point, others);
}

static bool is_upper(int32_t point) {
    static const int32_t others[][2] = {
        {0x2160, 0x216f},   {0x24b6, 0x24cf},   {0x1f130, 0x1f149},
        {0x1f150, 0x1f169}, {0x1f170, 0x1f189},
    };
    return utf8proc_category(point) == UTF8PROC_CATEGORY_LU || IS_AMONG(point, others);
}

static bool is_cased(int32_t point) {
    return is_lower(point) || is_upper(point) || utf8proc_category(point) == UTF8PROC_CATEGORY_LT;
}

static bool is_case_ignorable(int32_t point) {
    static const int32_t within_words[][2] = {
        {'\'', '\''},     {'.', '.'},       {':', ':'},       {0xb7, 0xb7},
        {0x387, 0x387},   {0x55f, 0x55f},   {0x5f4, 0x5f4},   {0x2018, 0x2019},
        {0x2024, 0x2024}, {0x2027, 0x2027}, {0xfe13, 0xfe13}, {0xfe52, 0xfe52},
        {0xfe55, 0xfe55}, {0xff07, 0xff07}, {0xff0e, 0xff0e}, {0xff1a, 0xff1a},
    };
    utf8proc_category_t category = utf8proc_category(point);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
           category == UTF8PROC_CATEGORY_SK || IS_AMONG(point, within_words);
}

static bool has_cased_neighbor(jinja_context *c, jinja_value string, int64_t at, bool before) {
    while (before ? at > 0 : at < string.size) {
        stc_jinja_spend(c, 2);
        int32_t point =
            before ? stc_utf8_previous(string.bytes, &at) : stc_utf8_next(string.bytes, &at);
        if (!is_case_ignorable(point))
            return is_cased(point);
    }
    return false;
}

// The character lies from `start` up to `end`.
static void write_lower(jinja_context *c, jinja_value string, int32_t point, int64_t start,
                        int64_t end) {
    if (point == DOTTED_CAPITAL_I)
        stc_jinja_write_text(c, "i\u0307");
    else if (point == CAPITAL_SIGMA && has_cased_neighbor(c, string, start, true) &&
             !has_cased_neighbor(c, string, end, false))
        stc_jinja_write_point(c, FINAL_SIGMA);
    else
        stc_jinja_write_point(c, utf8proc_tolower(point));
}

// The letters whose capitals are several, such as ß and ﬁ, are those that case folding expands.
static void write_capital(jinja_context *c, int32_t point, bool title) {
    int32_t parts[4];
    int64_t count = 1;
    if (point >= SHARP_S && !is_upper(point))
        count = utf8proc_decompose_char(point, parts, STC_COUNT(parts), UTF8PROC_CASEFOLD, NULL);
    if (count <= 1) {
        stc_jinja_write_point(c, title ? utf8proc_totitle(point) : utf8proc_toupper(point));
        return;
    }
    if (title && (point == 0x149 || (point >= 0x1f80 && point <= 0x1fff)))
        stc_jinja_unsupported(c, "the title case of U+%04X", (unsigned)point);
    for (int index = 0; index < count; index++)
        stc_jinja_write_point(c, title && index ? parts[index] : utf8proc_toupper(parts[index]));
}

jinja_value stc_jinja_change_case(jinja_context *c, jinja_value string, jinja_case wanted) {
    int64_t text_start = c->text->size;
    bool capital = wanted != JINJA_LOWER;
    for (int64_t at = 0; at < string.size;) {
        int64_t start = at;
        int32_t point = stc_utf8_next(string.bytes, &at);
        stc_jinja_spend(c, at - start);
        if (capital)
            write_capital(c, point, wanted != JINJA_UPPER);
        else
            write_lower(c, string, point, start, at);
        capital = wanted == JINJA_UPPER || (wanted == JINJA_TITLE && !is_cased(point));
    }
    return stc_jinja_marked(stc_jinja_take(c, text_start), string.markup);
}

static bool is_of_class(jinja_context *c, int32_t point, jinja_class class) {
    utf8proc_category_t category = utf8proc_category(point);
    bool letter = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
    switch (class) {
    case JINJA_ALL_LOWER:
        return is_lower(point) || !is_cased(point);
    case JINJA_ALL_UPPER:
        return is_upper(point) || !is_cased(point);
    case JINJA_ALL_SPACE:
        return stc_jinja_is_space(point);
    case JINJA_ALL_LETTERS:
        return letter;
    case JINJA_ALL_DIGITS:
        if (category == UTF8PROC_CATEGORY_NO)
            stc_jinja_unsupported(c, "isdigit() of U+%04X", (unsigned)point);
        return category == UTF8PROC_CATEGORY_ND;
    case JINJA_ALL_ALPHANUMERIC:
        return letter || (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO);
    default:
        return point < 0x80;
    }
}

bool stc_jinja_is_all(jinja_context *c, jinja_value string, jinja_class class) {
    bool any = class == JINJA_ALL_ASCII;
    for (int64_t at = 0; at < string.size;) {
        stc_jinja_spend(c, 4);
        int32_t point = stc_utf8_next(string.bytes, &at);
        if (!is_of_class(c, point, class))
            return false;
        any = any || class > JINJA_ALL_UPPER || is_cased(point);
    }
    return any;
}

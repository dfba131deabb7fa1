// The filters that rewrite characters.
#include "io/text/utf8.h"
#include "io/tokenizer/tokenizer.h"
#include "io/tokenizer/unicode/unicode.h"

#include <string.h>
#include <utf8proc.h>

// No normalizer here makes more than this many bytes of one, nor NFD more characters of one.
enum { MOST_GROWTH = 3, MOST_DECOMPOSED = 4 };

// ---- One character at a time ----

typedef struct rewriter {
    char *(*put)(char *out, int32_t point);
} rewriter;

static stc_status rewrite(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const rewriter *self = instance->filter.settings;
    STC_TRY(stc_buffer_reserve(&instance->scratch, MOST_GROWTH * *used));
    char *out = instance->scratch.bytes;
    for (int64_t at = 0; at < part.size;)
        out = self->put(out, stc_utf8_next(part.text, &at));
    return stc_filter_emit(instance, instance->scratch.bytes, 0, out - instance->scratch.bytes,
                           part.ends);
}

static char *put_cleaned(char *out, int32_t point) {
    if (stc_point_is(point, &stc_bert_controls))
        return out;
    return stc_utf8_put(out, stc_point_is(point, &stc_white_space) ? ' ' : point);
}

static char *put_ideograph_apart(char *out, int32_t point) {
    if (!stc_point_is(point, &stc_bert_ideographs))
        return stc_utf8_put(out, point);
    return stc_utf8_put(stc_utf8_put(stc_utf8_put(out, ' '), point), ' ');
}

static char *put_unless_accent(char *out, int32_t point) {
    return stc_point_is(point, &stc_bert_accents) ? out : stc_utf8_put(out, point);
}

static char *put_lowercase(char *out, int32_t point) {
    if (point < 0x80)
        return stc_utf8_put(out, point >= 'A' && point <= 'Z' ? point - 'A' + 'a' : point);
    if (point == 0x130) // the only capital that becomes two characters: i and its dot
        return stc_utf8_put(stc_utf8_put(out, 'i'), 0x307);
    if (utf8proc_category(point) == UTF8PROC_CATEGORY_CN)
        for (const stc_recent_capital *capital = stc_recent_capitals; capital->upper; capital++)
            if (capital->upper == point)
                return stc_utf8_put(out, capital->lower);
    return stc_utf8_put(out, utf8proc_tolower(point));
}

static const rewriter cleaning = {put_cleaned}, spacing_ideographs = {put_ideograph_apart},
                      stripping_accents = {put_unless_accent}, lowercasing = {put_lowercase};

// ---- Normal forms ----
//
// utf8proc's own would follow its version of Unicode, and take quadratic time over a run of marks.

typedef struct character {
    int32_t point;
    int rank; // the canonical combining class; 0 for a starter
} character;

static int64_t decompose(const char *text, int64_t size, character *out) {
    int64_t count = 0;
    for (int64_t at = 0; at < size;) {
        int32_t points[MOST_DECOMPOSED] = {stc_utf8_next(text, &at)};
        int64_t length = 1;
        if (stc_point_is(points[0], &stc_decomposable))
            length = utf8proc_decompose_char(points[0], points, MOST_DECOMPOSED, UTF8PROC_DECOMPOSE,
                                             NULL);
        for (int64_t index = 0; index < length; index++) {
            int rank = utf8proc_get_property(points[index])->combining_class;
            bool ranked = rank && stc_point_is(points[index], &stc_combining);
            out[count++] = (character){points[index], ranked ? rank : 0};
        }
    }
    return count;
}

// A counting sort, because it is stable and linear.
static void sort_marks(character *marks, int64_t count, character *spare) {
    int64_t places[257] = {0};
    for (int64_t index = 0; index < count; index++)
        places[marks[index].rank + 1]++;
    for (int rank = 1; rank < 256; rank++)
        places[rank] += places[rank - 1];
    for (int64_t index = 0; index < count; index++)
        spare[places[marks[index].rank]++] = marks[index];
    memcpy(marks, spare, (size_t)count * sizeof *marks);
}

static void order_marks(character *characters, int64_t count, character *spare) {
    for (int64_t start = 0, end = 0; start < count; start = end + 1) {
        bool ordered = true;
        for (end = start; end < count && characters[end].rank; end++)
            ordered = ordered && (end == start || characters[end - 1].rank <= characters[end].rank);
        if (!ordered)
            sort_marks(characters + start, end - start, spare);
    }
}

// Whether a normal form may tie a character to those before it: marks, and Hangul's later letters.
static bool leans_back(int32_t point) {
    if (point < 0x300)
        return false;
    utf8proc_category_t category = utf8proc_category(point);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC ||
           (point >= 0x1161 && point <= 0x11c2 && point != 0x11a7);
}

static bool compose_pair(character *starter, int32_t next) {
    int32_t pair[] = {starter->point, next};
    if (!leans_back(next) ||
        utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE | UTF8PROC_STABLE) != 1 ||
        !stc_point_is(pair[0], &stc_decomposable))
        return false;
    starter->point = pair[0];
    return true;
}

static int64_t compose(character *characters, int64_t count) {
    int64_t kept = 0, starter = -1;
    for (int64_t index = 0; index < count; index++) {
        character next = characters[index];
        bool reaches =
            starter >= 0 && (starter == kept - 1 || characters[kept - 1].rank < next.rank);
        if (reaches && compose_pair(&characters[starter], next.point))
            continue;
        if (next.rank == 0)
            starter = kept;
        characters[kept++] = next;
    }
    return kept;
}

static bool is_ascii(const char *text, int64_t size) {
    int bits = 0;
    for (int64_t at = 0; at < size; at++)
        bits |= text[at];
    return !(bits & 0x80);
}

static stc_status to_normal_form(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const bool *composes = instance->filter.settings;
    while (!part.ends && *used > 0 && leans_back(stc_utf8_previous(part.text, used))) {
    }
    if (is_ascii(part.text, *used))
        return stc_filter_emit(instance, part.text, 0, *used, part.ends);

    // A character of two bytes decomposes into at most three, and one of three into four.
    int64_t most = 2 * *used;
    STC_TRY(stc_buffer_reserve(&instance->scratch, 2 * most * (int64_t)sizeof(character)));
    character *characters = (character *)instance->scratch.bytes, *spare = characters + most;
    int64_t count = decompose(part.text, *used, characters);
    order_marks(characters, count, spare);
    if (*composes)
        count = compose(characters, count);
    char *text = (char *)spare, *out = text;
    for (int64_t index = 0; index < count; index++)
        out = stc_utf8_put(out, characters[index].point);
    return stc_filter_emit(instance, text, 0, out - text, part.ends);
}

static const bool composed = true, decomposed = false;

// ---- Loading ----

static stc_status load_nfc(stc_tokenizer *tokenizer, const json_t *object) {
    (void)object;
    return stc_tokenizer_add_filter(tokenizer, to_normal_form, &composed);
}

static stc_status load_nfd(stc_tokenizer *tokenizer, const json_t *object) {
    (void)object;
    return stc_tokenizer_add_filter(tokenizer, to_normal_form, &decomposed);
}

static stc_status load_lowercase(stc_tokenizer *tokenizer, const json_t *object) {
    (void)object;
    return stc_tokenizer_add_filter(tokenizer, rewrite, &lowercasing);
}

static stc_status load_bert(stc_tokenizer *tokenizer, const json_t *object) {
    bool cleans = true, spaces_ideographs = true, lowercases = true;
    STC_TRY(stc_field_flag(object, "clean_text", &cleans));
    STC_TRY(stc_field_flag(object, "handle_chinese_chars", &spaces_ideographs));
    STC_TRY(stc_field_flag(object, "lowercase", &lowercases));
    bool strips_accents = lowercases;
    STC_TRY(stc_field_flag(object, "strip_accents", &strips_accents));

    tokenizer->hides_start = true;
    if (cleans)
        STC_TRY(stc_tokenizer_add_filter(tokenizer, rewrite, &cleaning));
    if (spaces_ideographs)
        STC_TRY(stc_tokenizer_add_filter(tokenizer, rewrite, &spacing_ideographs));
    if (strips_accents) {
        STC_TRY(load_nfd(tokenizer, object));
        STC_TRY(stc_tokenizer_add_filter(tokenizer, rewrite, &stripping_accents));
    }
    return lowercases ? load_lowercase(tokenizer, object) : STC_OK;
}

const stc_component stc_normalizers[] = {
    {"BertNormalizer", load_bert},
    {"Lowercase", load_lowercase},
    {"NFC", load_nfc},
    {"NFD", load_nfd},
    {"Precompiled", stc_precompiled_load},
    {"Prepend", stc_prepend_load},
    {"Replace", stc_replace_load},
    {"Strip", stc_strip_load},
    {0},
};

#include "io/json/python.h"

#include "base/integer.h"
#include "base/status.h"

#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_of_a_word(char byte) {
    return isalnum((unsigned char)byte) || byte == '-' || byte == '+' || byte == '.';
}

// Of the string, the number, the word such as true, or else the one byte that starts the text.
static int64_t token_size(const char *text, const char *end) {
    const char *at = text + 1;
    if (*text == '"') {
        while (at < end && *at != '"')
            at += stc_min(end - at, 1 + (*at == '\\'));
        return at + (at < end) - text;
    }
    while (is_of_a_word(*text) && at < end && is_of_a_word(*at))
        at++;
    return at - text;
}

// The last two digits, which no double would keep, become "e2".
void stc_make_huge_integers_real(char *text, size_t size) {
    for (char *at = text, *next = NULL; at < text + size; at = next) {
        next = at + token_size(at, text + size);
        char *end = NULL;
        errno = 0;
        if (is_of_a_word(*at) && strtoll(at, &end, 10) && errno == ERANGE && end == next) {
            next[-2] = 'e';
            next[-1] = '2';
        }
    }
}

typedef struct rewriter {
    const char *at, *end;
    stc_buffer *out;
    json_t *scopes; // for each object that is open, the set of its keys so far
} rewriter;

static stc_status put(rewriter *r, const char *text) {
    return stc_buffer_append(r->out, text, (int64_t)strlen(text));
}

static stc_status copy(rewriter *r, int64_t count) {
    r->at += count;
    return stc_buffer_append(r->out, r->at - count, count);
}

// ---- Strings ----

// The UTF-16 unit of an escape such as \u00e9, or -1 if none stands there.
static long escaped_unit(const char *at, const char *end) {
    char digits[5] = "";
    if (end - at < 6 || memcmp(at, "\\u", 2) != 0)
        return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

// Jansson allows no U+0000 in a key.
static stc_status rewrite_string(rewriter *r, const char *end, bool is_key) {
    while (r->at < end) {
        long unit = escaped_unit(r->at, end);
        if ((unit & ~0x3ff) == 0xd800 && (escaped_unit(r->at + 6, end) & ~0x3ff) == 0xdc00) {
            STC_TRY(copy(r, 12));
        } else if ((unit & ~0x7ff) == 0xd800 || (is_key && !unit)) {
            STC_TRY(put(r, is_key ? "\\ufffd" : STC_DEFECT_MARK));
            r->at += 6;
        } else {
            STC_TRY(copy(r, stc_min(end - r->at, 1 + (*r->at == '\\'))));
        }
    }
    return STC_OK;
}

// The key that has just been written lies from `start` to `end`, with its quotes.
static stc_status note_key(rewriter *r, const char *start, const char *end) {
    json_t *keys = json_array_get(r->scopes, json_array_size(r->scopes) - 1);
    STC_TRY(stc_buffer_reserve(r->out, end - start));
    char *key = memcpy(r->out->bytes + r->out->size, start, (size_t)(end - start));
    key[end - start] = '\0';
    if (!json_object_get(keys, key))
        return json_object_set_new_nocheck(keys, key, json_null()) ? stc_out_of_memory() : STC_OK;
    STC_TRY(put(r, ":null,\"" STC_DEFECT_MARK));
    r->at = start + 1;
    STC_TRY(rewrite_string(r, end, true));
    STC_TRY(put(r, ":null,"));
    r->at = start;
    return rewrite_string(r, end, true);
}

static stc_status take_string(rewriter *r) {
    const char *start = r->at, *end = start + token_size(start, r->end);
    const char *next = end;
    while (next < r->end && isspace((unsigned char)*next))
        next++;
    bool is_key = next < r->end && *next == ':' && json_array_size(r->scopes);
    STC_TRY(rewrite_string(r, end, is_key));
    return is_key ? note_key(r, start, end) : STC_OK;
}

// ---- The rest ----

// A number, or a word such as true.
static stc_status take_word(rewriter *r) {
    int64_t length = token_size(r->at, r->end);
    STC_TRY(copy(r, length));
    char *word = r->out->bytes + r->out->size - length;
    word[length] = '\0';
    bool is_null = !strcmp(word, "NaN") || !strcmp(word + (*word == '-'), "Infinity");
    char *rest = NULL;
    bool is_huge =
        strspn(word, "+-.0123456789Ee") == (size_t)length && isinf(strtod(word, &rest)) && !*rest;
    if (!is_null && !is_huge)
        return STC_OK;
    r->out->size -= length;
    return put(r, is_null ? "null" : "1e308");
}

static stc_status take_punctuation(rewriter *r) {
    if (*r->at == '{' && json_array_append_new(r->scopes, json_object()))
        return stc_out_of_memory();
    if (*r->at == '}')
        json_array_remove(r->scopes, json_array_size(r->scopes) - 1);
    return copy(r, 1);
}

stc_status stc_rewrite_python_json(const char *bytes, int64_t size, stc_buffer *out) {
    rewriter r = {bytes, bytes + size, out, json_array()};
    stc_status status = r.scopes ? STC_OK : stc_out_of_memory();
    while (!status && r.at < r.end)
        status = *r.at == '"'          ? take_string(&r)
                 : is_of_a_word(*r.at) ? take_word(&r)
                                       : take_punctuation(&r);
    json_decref(r.scopes);
    return status;
}

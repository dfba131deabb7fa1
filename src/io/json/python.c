#include "io/json/python.h"

#include "base/integer.h"
#include "base/status.h"
#include "io/data/records/parser.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct rewriter {
    const char *at, *end;
    stc_buffer *out;
    json_t *scopes; // for each object that is open, the set of its keys so far
} rewriter;

static stc_status put(rewriter *m, const char *text) {
    return stc_buffer_append(m->out, text, (int64_t)strlen(text));
}

static stc_status copy(rewriter *m, int64_t count) {
    m->at += count;
    return stc_buffer_append(m->out, m->at - count, count);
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
static stc_status rewrite_string(rewriter *m, const char *end, bool is_key) {
    while (m->at < end) {
        long unit = escaped_unit(m->at, end);
        if ((unit & ~0x3ff) == 0xd800 && (escaped_unit(m->at + 6, end) & ~0x3ff) == 0xdc00) {
            STC_TRY(copy(m, 12));
        } else if ((unit & ~0x7ff) == 0xd800 || (is_key && !unit)) {
            STC_TRY(put(m, is_key ? "\\ufffd" : STC_DEFECT_MARK));
            m->at += 6;
        } else {
            STC_TRY(copy(m, stc_min(end - m->at, 1 + (*m->at == '\\'))));
        }
    }
    return STC_OK;
}

// The key that has just been written lies from `start` to `end`, with its quotes.
static stc_status note_key(rewriter *m, const char *start, const char *end) {
    json_t *keys = json_array_get(m->scopes, json_array_size(m->scopes) - 1);
    STC_TRY(stc_buffer_reserve(m->out, end - start));
    char *key = memcpy(m->out->bytes + m->out->size, start, (size_t)(end - start));
    key[end - start] = '\0';
    if (!json_object_get(keys, key))
        return json_object_set_new_nocheck(keys, key, json_null()) ? stc_out_of_memory() : STC_OK;
    STC_TRY(put(m, ":null,\"" STC_DEFECT_MARK));
    m->at = start + 1;
    STC_TRY(rewrite_string(m, end, true));
    STC_TRY(put(m, ":null,"));
    m->at = start;
    return rewrite_string(m, end, true);
}

static stc_status take_string(rewriter *m) {
    const char *start = m->at;
    const char *end = start + 1;
    while (end < m->end && *end != '"')
        end += stc_min(m->end - end, 1 + (*end == '\\'));
    end += end < m->end;
    const char *next = end;
    while (next < m->end && isspace((unsigned char)*next))
        next++;
    bool is_key = next < m->end && *next == ':' && json_array_size(m->scopes);
    STC_TRY(rewrite_string(m, end, is_key));
    return is_key ? note_key(m, start, end) : STC_OK;
}

// ---- The rest ----

static bool is_of_a_word(char byte) {
    return isalnum((unsigned char)byte) || byte == '-' || byte == '+' || byte == '.';
}

// A number, or a word such as true.
static stc_status take_word(rewriter *m) {
    int64_t length = 0;
    while (m->at + length < m->end && is_of_a_word(m->at[length]))
        length++;
    STC_TRY(copy(m, length));
    char *word = m->out->bytes + m->out->size - length;
    word[length] = '\0';
    bool is_null = !strcmp(word, "NaN") || !strcmp(word + (*word == '-'), "Infinity");
    char *rest = NULL;
    bool is_huge =
        strspn(word, "+-.0123456789Ee") == (size_t)length && isinf(strtod(word, &rest)) && !*rest;
    if (!is_null && !is_huge)
        return STC_OK;
    m->out->size -= length;
    return put(m, is_null ? "null" : "1e308");
}

static stc_status take_punctuation(rewriter *m) {
    if (*m->at == '{' && json_array_append_new(m->scopes, json_object()))
        return stc_out_of_memory();
    if (*m->at == '}')
        json_array_remove(m->scopes, json_array_size(m->scopes) - 1);
    return copy(m, 1);
}

stc_status stc_rewrite_python_json(const char *bytes, int64_t size, stc_buffer *out) {
    rewriter m = {bytes, bytes + size, out, json_array()};
    stc_status status = m.scopes ? STC_OK : stc_out_of_memory();
    while (!status && m.at < m.end)
        status = *m.at == '"'          ? take_string(&m)
                 : is_of_a_word(*m.at) ? take_word(&m)
                                       : take_punctuation(&m);
    json_decref(m.scopes);
    return status;
}

#include "io/data/records/columns.h"

#include "io/data/records/encoders.h"
#include "io/data/records/format.h"
#include "io/json/python.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

// ---- The pairs ----

const char *stc_columns_name(const stc_dataset_options *options) {
    return options->columns_name ? options->columns_name : ".columns";
}

static void copy_trimmed(const char *start, const char *end, char *out_name) {
    while (start < end && *start == ' ')
        start++;
    while (start < end && end[-1] == ' ')
        end--;
    *(char *)mempcpy(out_name, start, (size_t)(end - start)) = '\0';
}

bool stc_columns_next(const char **rest, stc_column_pair *out_pair) {
    if (!*rest)
        return false;
    const char *equals = strchr(*rest, '='), *end = strchrnul(*rest, ',');
    copy_trimmed(*rest, equals, out_pair->key);
    copy_trimmed(equals + 1, end, out_pair->column);
    *rest = *end ? end + 1 : NULL;
    return true;
}

stc_status stc_columns_check(const stc_dataset_options *options) {
    const char *name = stc_columns_name(options), *rest = options->columns;
    for (int count = 1; rest; count++) {
        int size = (int)strcspn(rest, ","), key_size = (int)strcspn(rest, "=,");
        STC_REQUIRE(key_size < size && (int)strspn(rest, " ") < key_size,
                    "%s needs KEY=COLUMN, not '%.*s'; write pairs with commas between, as "
                    "prompt=question,completion=answer",
                    name, size, rest);
        STC_REQUIRE(count <= STC_MOST_COLUMNS && key_size <= STC_LONGEST_COLUMN &&
                        size - key_size - 1 <= STC_LONGEST_COLUMN,
                    "%s takes up to %d pairs, with names of up to %d bytes", name, STC_MOST_COLUMNS,
                    STC_LONGEST_COLUMN);
        rest = rest[size] ? rest + size + 1 : NULL;
    }
    return STC_OK;
}

// ---- One record ----

const char *stc_find_column(json_t *object, const char *name) {
    if (!*name)
        return NULL;
    void *at = json_object_iter_at(object, name);
    if (at)
        return json_object_iter_key(at);
    for (at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (strcasecmp(json_object_iter_key(at), name) == 0)
            return json_object_iter_key(at);
    return NULL;
}

bool stc_columns_mention(const stc_dataset_options *options, json_t *object) {
    stc_column_pair pair;
    for (const char *rest = options->columns; stc_columns_next(&rest, &pair);)
        if (stc_find_column(object, pair.column) || stc_find_column(object, pair.key))
            return true;
    return false;
}

// The key that tells that a record has this one twice.
typedef struct marked_key {
    char text[sizeof STC_DEFECT_MARK + STC_LONGEST_COLUMN];
} marked_key;

static const char *mark(const char *key, marked_key *out_marked) {
    stpcpy(stpcpy(out_marked->text, STC_DEFECT_MARK), key);
    return out_marked->text;
}

static void remove_key(json_t *mapped, const char *key) {
    marked_key marked;
    if (!key)
        return;
    json_object_del(mapped, mark(key, &marked));
    json_object_del(mapped, key);
}

// Of a key's columns, the first that is not null counts.
static stc_status set_key(json_t *mapped, const char *key, json_t *object, const char *column) {
    marked_key marked;
    const json_t *earlier = json_object_get(mapped, key);
    if (earlier && !json_is_null(earlier))
        return STC_OK;
    bool failed = json_object_set_nocheck(mapped, key, json_object_get(object, column));
    if (json_object_get(object, mark(column, &marked)))
        failed |= json_object_set_nocheck(mapped, mark(key, &marked), json_null()) != 0;
    return failed ? stc_out_of_memory() : STC_OK;
}

// All leave before any is set, so that two keys may trade places.
static stc_status map(const char *columns, json_t *object, json_t *mapped) {
    stc_column_pair pair;
    if (json_object_update(mapped, object))
        return stc_out_of_memory();
    for (const char *rest = columns; stc_columns_next(&rest, &pair);) {
        const char *column = stc_find_column(object, pair.column);
        remove_key(mapped, column);
        if (column || !*pair.column)
            remove_key(mapped, stc_find_column(object, pair.key));
    }
    for (const char *rest = columns; stc_columns_next(&rest, &pair);) {
        const char *column = stc_find_column(object, pair.column);
        if (column)
            STC_TRY(set_key(mapped, pair.key, object, column));
    }
    return STC_OK;
}

stc_status stc_columns_apply(const stc_dataset_options *options, json_t *object,
                             json_t **out_mapped) {
    if (!options->columns || !json_is_object(object)) {
        *out_mapped = json_incref(object);
        return STC_OK;
    }
    json_t *mapped = json_object();
    stc_status status = mapped ? map(options->columns, object, mapped) : stc_out_of_memory();
    if (status)
        json_decref(mapped);
    *out_mapped = status ? NULL : mapped;
    return status;
}

// ---- The format that the pairs mean ----

// In the order in which stc_builtin_format_of tries them.
static const struct {
    int formats;
    const char *keys[4];
} key_sets[] = {
    {STC_IDS_FORMAT, {"input_ids"}},
    {STC_CHAT_FORMAT, {"messages"}},
    {STC_CHAT_FORMAT, {"conversations"}},
    {STC_CHAT_FORMAT | STC_COMPLETION_FORMAT, {"prompt", "completion"}},
    {STC_TEXT_FORMAT, {"text"}},
    {STC_ALPACA_FORMAT, {"instruction", "output", "response"}},
    {STC_SEGMENTS_FORMAT, {"segments"}},
};

// A bit for each set that has a key from one of the record's columns.
static unsigned find_named_sets(const char *columns, json_t *object) {
    stc_members members = stc_members_of(object);
    unsigned named = 0;
    stc_column_pair pair;
    for (const char *rest = columns; stc_columns_next(&rest, &pair);) {
        const char *column = stc_find_column(object, pair.column);
        if (!column || !stc_member_peek(&members, column))
            continue;
        for (int set = 0; set < STC_COUNT(key_sets); set++)
            for (const char *const *key = key_sets[set].keys; *key; key++)
                named |= (unsigned)(strcmp(*key, pair.key) == 0) << set;
    }
    return named;
}

stc_status stc_columns_drop_other_formats(const stc_dataset_options *options, json_t *object,
                                          json_t *mapped, json_t *ignored) {
    unsigned named = json_is_object(object) ? find_named_sets(options->columns, object) : 0;
    stc_members members = stc_members_of(mapped);
    for (int set = 0; named && set < STC_COUNT(key_sets); set++) {
        bool is_named = named >> set & 1;
        if (is_named &&
            key_sets[set].formats & (int)stc_builtin_format_of(&members, options->masked))
            break;
        for (const char *const *key = key_sets[set].keys; !is_named && *key; key++) {
            if (stc_member_peek(&members, *key))
                STC_TRY(stc_ignore_key(ignored, *key, NULL));
            remove_key(mapped, *key);
        }
    }
    return STC_OK;
}

// ---- Refusing ----

bool stc_key_is_usual(const stc_dataset_options *options, const char *key) {
    static const char *const keys[] = {
        "text",        "text_pair", "prompt",    "completion",    "messages", "conversations",
        "instruction", "input",     "context",   "output",        "response", "history",
        "system",      "segments",  "tools",     "system_prompt", "label",    "labels",
        "chosen",      "rejected",  "input_ids", "weight"};
    for (int index = 0; index < STC_COUNT(keys); index++)
        if (strcmp(keys[index], key) == 0)
            return true;
    const stc_record_format *format = options->format;
    for (int set = 0; format && set < STC_MOST_KEY_SETS; set++)
        for (int index = 0; index < STC_MOST_KEYS_IN_SET && format->keys[set][index]; index++)
            if (strcmp(format->keys[set][index], key) == 0)
                return true;
    return stc_is_token_array_key(key);
}

static stc_status add_columns(stc_status refusal, const stc_dataset_options *options,
                              const stc_column_pair *pair, json_t *columns) {
    refusal = stc_status_append(refusal, "; the columns are %s", stc_list_keys(columns).text);
    if (!stc_find_column(columns, pair->key) || !stc_key_is_usual(options, pair->column))
        return refusal;
    return stc_status_append(refusal, ". The key comes first, as %s=%s", pair->column, pair->key);
}

stc_status stc_refuse_column(const stc_dataset_options *options, const char *who_lacks,
                             const stc_column_pair *pair, json_t *columns) {
    return add_columns(stc_fail(STC_INVALID, "%s has %s=%s, but %s column \"%s\"",
                                stc_columns_name(options), pair->key, pair->column, who_lacks,
                                *pair->column ? pair->column : pair->key),
                       options, pair, columns);
}

stc_status stc_refuse_key(const stc_dataset_options *options, const stc_column_pair *pair,
                          json_t *columns) {
    return add_columns(
        stc_fail(STC_INVALID, "%s has %s=%s, but \"%s\" is no key that is read; a record needs %s",
                 stc_columns_name(options), pair->key, pair->column, pair->key,
                 stc_needed_keys(options->format).text),
        options, pair, columns);
}

stc_status stc_blame_columns(stc_status refusal, const stc_dataset_options *options, json_t *object,
                             json_t *mapped) {
    stc_column_pair pair;
    for (const char *rest = options->columns; stc_columns_next(&rest, &pair);) {
        bool is_lacking = !json_object_get(mapped, pair.key);
        if (!*pair.column || (!is_lacking && stc_key_is_usual(options, pair.key)))
            continue;
        stc_status_free(refusal);
        return is_lacking ? stc_refuse_column(options, "the record has no", &pair, object)
                          : stc_refuse_key(options, &pair, object);
    }
    return refusal;
}

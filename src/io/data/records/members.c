#include "io/data/records/members.h"

#include "base/integer.h"
#include "io/json/python.h"
#include "io/text/utf8.h"

#include <string.h>
#include <strings.h>

// ---- Values ----

const char *stc_value_kind(const json_t *value) {
    if (!value)
        return "missing";
    if (json_is_object(value) || json_is_array(value))
        return json_is_object(value) ? "an object" : "an array";
    if (json_is_string(value) || json_is_number(value))
        return json_is_string(value) ? "a string" : "a number";
    return json_is_null(value) ? "null" : "true or false";
}

int stc_quoted_size(const json_t *string) {
    int64_t size = stc_min((int64_t)json_string_length(string), 40);
    return (int)stc_utf8_valid_size(json_string_value(string), size);
}

bool stc_value_is_empty(const json_t *value) {
    return !value ||
           (!json_is_number(value) && !json_is_boolean(value) && !json_array_size(value) &&
            !json_object_size(value) && !json_string_length(value));
}

stc_truth stc_value_truth(const json_t *value) {
    static const char *const words[][2] = {
        {"0", "1"},    {"0.0", "1.0"},   {"0,0", "1,0"},         {"false", "true"},
        {"no", "yes"}, {"faux", "vrai"}, {"falso", "verdadero"}, {"falsch", "wahr"},
    };
    if (json_is_boolean(value))
        return json_is_true(value) ? STC_TRUE : STC_FALSE;
    if (json_is_number(value)) {
        double number = json_number_value(value);
        return number == 0 ? STC_FALSE : number == 1 ? STC_TRUE : STC_NEITHER;
    }
    for (int index = 0; json_is_string(value) && index < STC_COUNT(words); index++)
        for (stc_truth truth = STC_FALSE; truth <= STC_TRUE; truth++)
            if (strcasecmp(json_string_value(value), words[index][truth]) == 0)
                return truth;
    return STC_NEITHER;
}

// ---- Reading ----

static uint64_t filter_bit(const char *key) {
    return UINT64_C(1) << (key[0] ? (5U * (uint8_t)key[0] + (uint8_t)key[1]) % 64 : 0);
}

stc_members stc_members_of(json_t *object) {
    stc_members members = {.object = object};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        members.filter |= filter_bit(json_object_iter_key(at));
    return members;
}

static json_t *find(const stc_members *members, const char *key) {
    return members->filter & filter_bit(key) ? json_object_get(members->object, key) : NULL;
}

bool stc_member_was_read(const stc_members *members, const char *key) {
    for (int index = 0; index < members->read_count; index++)
        if (strcmp(members->read[index], key) == 0)
            return true;
    return false;
}

json_t *stc_member_peek(const stc_members *members, const char *key) {
    json_t *value = find(members, key);
    return json_is_null(value) ? NULL : value;
}

json_t *stc_member_take(stc_members *members, const char *key) {
    json_t *value = find(members, key);
    if (value && !stc_member_was_read(members, key) &&
        members->read_count < STC_COUNT(members->read))
        members->read[members->read_count++] = key;
    return json_is_null(value) ? NULL : value;
}

const char *stc_member_choose(const stc_members *members, const char *const *keys) {
    for (const char *const *key = keys; *key; key++)
        if (stc_member_peek(members, *key))
            return *key;
    return *keys;
}

stc_status stc_member_string(stc_members *members, const char *key, json_t **out_string) {
    *out_string = stc_member_take(members, key);
    STC_REQUIRE(json_is_string(*out_string), "\"%s\" must be a string, but is %s", key,
                stc_value_kind(json_object_get(members->object, key)));
    return STC_OK;
}

stc_status stc_member_array(stc_members *members, const char *key, json_t **out_array) {
    *out_array = stc_member_take(members, key);
    STC_REQUIRE(json_is_array(*out_array), "\"%s\" must be an array, but is %s", key,
                stc_value_kind(*out_array));
    STC_REQUIRE(json_array_size(*out_array), "\"%s\" is empty; remove the record", key);
    return STC_OK;
}

stc_status stc_member_weight(stc_members *members, const char *const *keys, bool *scored) {
    bool is_given = false;
    for (; *keys; keys++) {
        const json_t *value = stc_member_take(members, *keys);
        if (!value)
            continue;
        stc_truth truth = stc_value_truth(value);
        STC_REQUIRE(truth != STC_NEITHER,
                    "\"%s\" is neither 0 nor 1, but a token is scored in full or not at all; "
                    "round it, or remove the key",
                    *keys);
        *scored = truth == STC_TRUE && (*scored || !is_given);
        is_given = true;
    }
    return STC_OK;
}

// ---- Afterwards ----

static stc_status refuse_foreign(const char *key, json_t *value) {
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        STC_TRY(refuse_foreign(key, json_object_iter_value(at)));
    for (size_t at = 0; at < json_array_size(value); at++)
        STC_TRY(refuse_foreign(key, json_array_get(value, at)));
    const char *text = json_string_value(value);
    size_t skipped = strlen(STC_FOREIGN_MARK);
    STC_REQUIRE(!text || strncmp(text, STC_FOREIGN_MARK, skipped) != 0,
                "\"%s\" holds a value of the type %.40s, which a record has no kind for; cast it "
                "to a string or a number",
                key, text + skipped);
    return STC_OK;
}

// The objects within it answer for themselves.
static bool has_lone_surrogate(const json_t *value) {
    for (size_t at = 0; at < json_array_size(value); at++)
        if (has_lone_surrogate(json_array_get(value, at)))
            return true;
    return json_is_string(value) && memmem(json_string_value(value), json_string_length(value),
                                           STC_DEFECT_MARK, strlen(STC_DEFECT_MARK));
}

static stc_status refuse_marks(const char *key, json_t *value) {
    if (!has_lone_surrogate(value))
        return STC_OK;
    STC_TRY(refuse_foreign(key, value));
    return stc_fail(STC_INVALID,
                    "\"%s\" holds half of a character, as \\ud83d with no partner; remove it", key);
}

static bool has_defect(json_t *value) {
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (strstr(json_object_iter_key(at), STC_DEFECT_MARK) ||
            has_defect(json_object_iter_value(at)))
            return true;
    for (size_t at = 0; at < json_array_size(value); at++)
        if (has_defect(json_array_get(value, at)))
            return true;
    return json_is_string(value) && has_lone_surrogate(value);
}

stc_status stc_member_whole(stc_members *members, const char *key, json_t **out_value) {
    *out_value = stc_member_take(members, key);
    STC_TRY(refuse_foreign(key, *out_value));
    STC_REQUIRE(!has_defect(*out_value),
                "\"%s\" holds a key twice, or half of a character, as \\ud83d with no partner; "
                "remove it",
                key);
    return STC_OK;
}

// It runs for each record, where snprintf would take a tenth of the time.
stc_status stc_ignore_key(json_t *ignored, const char *key, const char *owner) {
    char name[128] = "\"";
    char *end = stpcpy(mempcpy(name + 1, key, strnlen(key, 60)), "\"");
    if (owner)
        memcpy(stpcpy(end, " of "), owner, strnlen(owner, 60));
    if (json_object_size(ignored) == STC_MOST_IGNORED_KEYS || json_object_get(ignored, name))
        return STC_OK;
    return json_object_set_new_nocheck(ignored, name, json_null()) ? stc_out_of_memory() : STC_OK;
}

stc_status stc_members_finish(const stc_members *members, const char *owner, json_t *ignored) {
    json_t *object = members->object;
    size_t skipped = strlen(STC_DEFECT_MARK);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        STC_REQUIRE(strncmp(key, STC_DEFECT_MARK, skipped) != 0 ||
                        !stc_member_was_read(members, key + skipped),
                    "\"%s\" has a duplicate; keep the one that is meant", key + skipped);
        if (stc_member_was_read(members, key))
            STC_TRY(refuse_marks(key, value));
        else if (!stc_value_is_empty(value))
            STC_TRY(stc_ignore_key(ignored, key, owner));
    }
    return STC_OK;
}

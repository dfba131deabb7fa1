#include "io/tokenizer/fields.h"

#include "base/status.h"
#include "io/tokenizer/limits.h"

#include <stdio.h>
#include <string.h>

json_t *stc_field(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

stc_status stc_field_flag(const json_t *object, const char *key, bool *value) {
    const json_t *found = stc_field(object, key);
    STC_REQUIRE(!found || json_is_boolean(found), "\"%s\" must be true or false", key);
    if (found)
        *value = json_is_true(found);
    return STC_OK;
}

stc_status stc_field_string(const json_t *object, const char *key, const char **value) {
    const json_t *found = stc_field(object, key);
    STC_REQUIRE(!found || json_is_string(found), "\"%s\" must be a string", key);
    if (found)
        *value = json_string_value(found);
    return STC_OK;
}

stc_status stc_field_list(const json_t *object, const char *key, json_t **value) {
    json_t *found = stc_field(object, key);
    STC_REQUIRE(!found || json_is_array(found), "\"%s\" must be a list", key);
    if (found)
        *value = found;
    return STC_OK;
}

bool stc_is_id(const json_t *value) {
    return json_is_integer(value) && json_integer_value(value) >= 0 &&
           json_integer_value(value) < STC_MOST_TOKENS;
}

static stc_status refuse_type(const char *type, const stc_component *known) {
    char names[256] = "";
    for (const stc_component *each = known; each->type; each++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s",
                 each == known ? "" : ", ", each->type);
    return stc_fail(STC_INVALID, "the type \"%.60s\" is not implemented; we have %s", type, names);
}

static stc_status load_nested(stc_tokenizer *tokenizer, const json_t *object,
                              const stc_component *known, const char *sequence_key, int depth) {
    const char *type = json_string_value(json_object_get(object, "type"));
    STC_REQUIRE(type, "expected an object with a \"type\"");
    for (const stc_component *each = known; each->type; each++)
        if (strcmp(type, each->type) == 0)
            return stc_status_wrap(each->load(tokenizer, object), "%s", type);
    if (!sequence_key || strcmp(type, "Sequence") != 0)
        return refuse_type(type, known);

    const json_t *members = json_object_get(object, sequence_key);
    STC_REQUIRE(json_is_array(members), "a Sequence needs a list \"%s\"", sequence_key);
    STC_REQUIRE(depth < STC_MOST_NESTED_SEQUENCES,
                "Sequences nest more than %d deep; flatten them into one", depth);
    for (size_t index = 0; index < json_array_size(members); index++)
        STC_TRY(stc_status_wrap(
            load_nested(tokenizer, json_array_get(members, index), known, sequence_key, depth + 1),
            "%s[%zu]", sequence_key, index));
    return STC_OK;
}

stc_status stc_component_load(stc_tokenizer *tokenizer, const json_t *object,
                              const stc_component *known, const char *sequence_key) {
    return object ? load_nested(tokenizer, object, known, sequence_key, 0) : STC_OK;
}

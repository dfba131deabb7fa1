#include "io/trace/fields.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const double most_microseconds = 1e13; // about four months

static void require(stc_trace_fields *m, bool condition, const char *key, const char *what) {
    if (!condition && !m->status)
        m->status = stc_fail(STC_INVALID, "\"%s\" must be %s", key, what);
}

int64_t stc_trace_field_integer(stc_trace_fields *m, const char *key, int64_t least, int64_t most) {
    const json_t *value = json_object_get(m->object, key);
    int64_t integer = json_integer_value(value);
    if (json_is_integer(value) && integer >= least && integer <= most)
        return integer;
    if (!m->status)
        m->status = stc_fail(STC_INVALID, "\"%s\" must be an integer from %" PRId64 " to %" PRId64,
                             key, least, most);
    return least;
}

int stc_trace_field_index(stc_trace_fields *m, const char *key, int count) {
    return (int)stc_trace_field_integer(m, key, 0, count - 1);
}

int64_t stc_trace_field_time(stc_trace_fields *m, const char *key) {
    const json_t *value = json_object_get(m->object, key);
    double time = json_number_value(value);
    bool fits = json_is_number(value) && time >= 0 && time <= most_microseconds;
    require(m, fits, key, "from 0 to 1e13 microseconds");
    return fits ? llround(time * 1000) : 0;
}

bool stc_trace_field_truth(stc_trace_fields *m, const char *key) {
    const json_t *value = json_object_get(m->object, key);
    require(m, json_is_boolean(value), key, "true or false");
    return json_is_true(value);
}

const char *stc_trace_field_text(stc_trace_fields *m, const char *key) {
    const char *text = json_string_value(json_object_get(m->object, key));
    require(m, text != NULL, key, "a string");
    return text ? text : "";
}

int stc_trace_field_choice(stc_trace_fields *m, const char *key, const char *(*name)(int number)) {
    const char *text = stc_trace_field_text(m, key);
    for (int number = 0; name(number); number++)
        if (strcmp(name(number), text) == 0)
            return number;
    require(m, false, key, "one of the names that --trace writes");
    return 0;
}

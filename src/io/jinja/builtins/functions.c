// The functions that every template has, unless a variable takes the name.
#include "io/jinja/builtins/builtin.h"

#include <locale.h>

static jinja_value range(jinja_context *c, const jinja_call *call) {
    bool from_zero = call->at[1].kind == JINJA_ABSENT;
    int64_t start = from_zero ? 0 : stc_jinja_need_int(c, call->at[0]),
            stop = stc_jinja_need_int(c, call->at[!from_zero]);
    int64_t step = stc_jinja_need_int(c, stc_jinja_or(call->at[2], stc_jinja_int(1)));
    if (!step)
        stc_jinja_fail(c, "a range's step cannot be zero");
    __int128 count = ((__int128)stop - start + step + (step < 0 ? 1 : -1)) / step;
    if (count > JINJA_MOST_RANGE)
        stc_jinja_fail(c, "a range has more than %d numbers, which is the limit", JINJA_MOST_RANGE);
    int size = count > 0 ? (int)count : 0;
    jinja_value *numbers = stc_jinja_allocate(c, size, sizeof *numbers);
    for (int index = 0; index < size; index++)
        numbers[index] = stc_jinja_int(index ? numbers[index - 1].integer + step : start);
    return stc_jinja_sequence(JINJA_RANGE, numbers, size);
}

static void put_pairs(jinja_context *c, jinja_value *dict, jinja_value pairs) {
    if (pairs.kind == JINJA_UNDEFINED || pairs.kind == JINJA_NAMESPACE)
        stc_jinja_cannot(c, "make a dict of", pairs);
    jinja_iterator *iterator = stc_jinja_iterate(
        c, pairs.kind == JINJA_DICT ? stc_jinja_view(c, pairs, JINJA_ITEMS) : pairs);
    for (jinja_value pair; stc_jinja_next(c, iterator, &pair);) {
        pair = stc_jinja_list(c, pair);
        if (pair.size != 2)
            stc_jinja_fail(c, "a dict is made of pairs, and not of %d values at a time", pair.size);
        stc_jinja_put(c, dict, pair.items[0], pair.items[1]);
    }
}

static jinja_value dict(jinja_context *c, const jinja_call *call) {
    jinja_value made = stc_jinja_empty(JINJA_DICT), values = call->given.values;
    if (values.size > 1)
        stc_jinja_fail(c, "a dict or a namespace takes at most one argument without a keyword");
    if (values.size)
        put_pairs(c, &made, values.items[0]);
    put_pairs(c, &made, call->given.keywords);
    return made;
}

static jinja_value new_namespace(jinja_context *c, jinja_value attributes) {
    int64_t born = c->arena.used;
    jinja_namespace *made = JINJA_NEW(c, jinja_namespace, stc_jinja_empty(JINJA_DICT), born);
    for (int index = 0; index < attributes.size; index++)
        stc_jinja_set_attribute(c, made, stc_jinja_pair(attributes, index)[0],
                                stc_jinja_pair(attributes, index)[1]);
    return (jinja_value){.kind = JINJA_NAMESPACE, .namespace = made};
}

static jinja_value namespace(jinja_context *c, const jinja_call *call) {
    return new_namespace(c, call->given.values.size ? dict(c, call) : call->given.keywords);
}

// A joiner is a function of a namespace that holds its separator under None, and True once used.
static jinja_value join_next(jinja_context *c, const jinja_call *call) {
    jinja_namespace *state = call->self.namespace;
    if (stc_jinja_find(c, state->attributes, stc_jinja_bool(true)))
        return *stc_jinja_find(c, state->attributes, stc_jinja_none());
    stc_jinja_set_attribute(c, state, stc_jinja_bool(true), stc_jinja_none());
    return stc_jinja_text("");
}

static jinja_value joiner(jinja_context *c, const jinja_call *call) {
    static const jinja_builtin next = {"joiner", join_next, "", 0, 0};
    jinja_value pair[] = {stc_jinja_none(), stc_jinja_or(call->at[0], stc_jinja_text(", "))};
    return stc_jinja_function(c, &next, new_namespace(c, stc_jinja_sequence(JINJA_DICT, pair, 1)),
                              stc_jinja_none());
}

static jinja_value raise_exception(jinja_context *c, const jinja_call *call) {
    jinja_value message = stc_jinja_str(c, call->at[0]);
    c->text->size = 0;
    stc_jinja_write_str(c, message);
    c->rendering->raised = true;
    stc_jinja_fail(c, "the template raises an error: %.*s", message.size, message.bytes);
}

// A directive is a %, at most one flag, and a letter.
static void write_time(jinja_context *c, jinja_value directive) {
    char format[4] = {0}, text[128], letter = directive.bytes[directive.size - 1];
    bool zone = letter == 'z' || letter == 'Z';
    if (directive.size == 2 && (zone || letter == 'f')) { // Python's `now` has no time zone
        stc_jinja_write_text(c, zone ? "" : "000000");
        return;
    }
    if (directive.size < 2 || !letter || !strchr("aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%", letter))
        stc_jinja_unsupported(c, "`%.*s` in strftime_now", JINJA_SHOWN(directive));
    memcpy(format, directive.bytes, (size_t)directive.size);
    stc_jinja_spend(c, 50);
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        stc_jinja_out_of_memory(c);
    size_t size = strftime_l(text, sizeof text, format, &c->options->now, plain);
    freelocale(plain);
    stc_jinja_write(c, text, (int64_t)size);
}

static jinja_value strftime_now(jinja_context *c, const jinja_call *call) {
    jinja_value format = stc_jinja_need_string(c, call->at[0]);
    if (memchr(format.bytes, 0, (size_t)format.size))
        stc_jinja_unsupported(c, "a NUL in strftime_now");
    c->rendering->read_clock = true;
    int64_t start = c->text->size, copied = 0;
    for (int64_t at; (at = stc_jinja_search(c, format, stc_jinja_text("%"), copied)) >= 0;) {
        stc_jinja_write(c, format.bytes + copied, at - copied);
        copied = at + 1;
        copied += copied < format.size && strchr("-_0^", format.bytes[copied]);
        copied += copied < format.size;
        write_time(c, stc_jinja_substring(format, at, copied));
    }
    stc_jinja_write(c, format.bytes + copied, format.size - copied);
    return stc_jinja_take(c, start);
}

const jinja_builtin stc_jinja_functions[] = {
    {"cycler", NULL, NULL, 0, 0},
    {"dict", dict, NULL, 0, 0},
    {"joiner", joiner, "sep", 0, 0},
    {"lipsum", NULL, NULL, 0, 0},
    {"namespace", namespace, NULL, 0, 0},
    {"raise_exception", raise_exception, "message", 1, 0},
    {"range", range, "- - -", 1, 0},
    {"strftime_now", strftime_now, "format", 1, 0},
    {0},
};

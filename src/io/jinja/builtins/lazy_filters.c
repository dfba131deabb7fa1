// The filters that give generators. One is always true, has no length, and gives its items once.
#include "io/jinja/builtins/builtin.h"

typedef struct lazy {
    jinja_call call;
    jinja_iterator *source;       // from the first item that is asked for
    const jinja_builtin *applied; // the filter or test, from when it is first needed
    jinja_value kept;             // a list: the keys that `unique` has seen, or the next batch
} lazy;

static jinja_value begin(jinja_context *c, jinja_generate *generate, const jinja_call *call) {
    return stc_jinja_generator(
        c, generate, JINJA_NEW(c, lazy, .call = *call, .kept = stc_jinja_empty(JINJA_LIST)));
}

static bool next_of_source(jinja_context *c, void *state, jinja_value *out_item) {
    lazy *l = state;
    if (!l->source)
        l->source = stc_jinja_iterate(c, l->call.self);
    return stc_jinja_next(c, l->source, out_item);
}

jinja_value stc_jinja_once(jinja_context *c, jinja_value v) {
    return begin(c, next_of_source, &(jinja_call){.self = v});
}

static bool next_pair(jinja_context *c, void *state, jinja_value *out_item) {
    lazy *l = state;
    if (l->call.self.kind == JINJA_UNDEFINED)
        return false;
    if (l->call.self.kind != JINJA_DICT)
        stc_jinja_cannot(c, "take the items of", l->call.self);
    if (!l->source)
        l->source = stc_jinja_iterate(c, stc_jinja_view(c, l->call.self, JINJA_ITEMS));
    return stc_jinja_next(c, l->source, out_item);
}

// Calls the filter or test that the argument at `place` names, with the arguments after that.
static jinja_value apply(jinja_context *c, lazy *l, int place, bool is_test, jinja_value item) {
    jinja_arguments rest = l->call.given;
    if (!l->applied) {
        jinja_value name = stc_jinja_need_string(c, rest.values.items[place]);
        l->applied = is_test ? stc_jinja_builtin_named(c, stc_jinja_tests, name)
                             : stc_jinja_filter_named(c, name);
        if (!l->applied)
            stc_jinja_unsupported(c, "the %s `%.*s`", is_test ? "test" : "filter",
                                  JINJA_SHOWN(name));
    }
    rest.values = stc_jinja_sequence(JINJA_TUPLE, rest.values.items + place + 1,
                                     rest.values.size - place - 1);
    return stc_jinja_call_builtin(c, l->applied, item, rest);
}

static bool next_mapped(jinja_context *c, void *state, jinja_value *out_item) {
    lazy *l = state;
    if (!stc_jinja_truth(c, l->call.self))
        return false;
    jinja_arguments given = l->call.given;
    const jinja_value *path =
        given.values.size ? NULL : stc_jinja_find(c, given.keywords, stc_jinja_text("attribute"));
    const jinja_value *otherwise =
        path ? stc_jinja_find(c, given.keywords, stc_jinja_text("default")) : NULL;
    if (!given.values.size && (!path || given.keywords.size > 1 + (otherwise != NULL)))
        stc_jinja_fail(c, "`map` takes the name of a filter, or an `attribute` and its `default`");
    jinja_value item;
    if (!next_of_source(c, l, &item))
        return false;
    *out_item = path ? stc_jinja_follow(c, item, *path, otherwise ? *otherwise : stc_jinja_none())
                     : apply(c, l, 0, false, item);
    return true;
}

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static bool next_selected(jinja_context *c, void *state, jinja_value *out_item) {
    lazy *l = state;
    if (!stc_jinja_truth(c, l->call.self))
        return false;
    jinja_value values = l->call.given.values;
    int place = l->call.variant & BY_ATTRIBUTE ? 1 : 0;
    if (values.size < place)
        stc_jinja_fail(c, "`selectattr` and `rejectattr` need the name of an attribute");
    while (next_of_source(c, l, out_item)) {
        jinja_value tested =
            place ? stc_jinja_follow(c, *out_item, values.items[0], stc_jinja_none()) : *out_item;
        if (values.size > place)
            tested = apply(c, l, place, true, tested);
        if (stc_jinja_truth(c, tested) != (l->call.variant & REJECTS))
            return true;
    }
    return false;
}

static bool next_unique(jinja_context *c, void *state, jinja_value *out_item) {
    lazy *l = state;
    while (next_of_source(c, l, out_item)) {
        jinja_value key = stc_jinja_sort_key(c, *out_item, l->call.at[1], l->call.at[0]);
        stc_jinja_need_hashable(c, key);
        if (stc_jinja_compare(c, JINJA_NOT_IN, key, l->kept)) {
            stc_jinja_append(c, &l->kept, key);
            return true;
        }
    }
    return false;
}

// Like Jinja's, it reads one item past a batch before it gives that.
static bool next_batch(jinja_context *c, void *state, jinja_value *out_item) {
    lazy *l = state;
    jinja_value batch = l->kept, size = l->call.at[0], fill = l->call.at[1];
    l->kept = stc_jinja_empty(JINJA_LIST);
    for (jinja_value item; next_of_source(c, l, &item); stc_jinja_append(c, &batch, item)) {
        if (stc_jinja_equal(c, stc_jinja_int(batch.size), size)) {
            stc_jinja_append(c, &l->kept, item);
            *out_item = batch;
            return true;
        }
    }
    while (batch.size && stc_jinja_is_given(fill) &&
           stc_jinja_compare(c, JINJA_LESS, stc_jinja_int(batch.size), size) &&
           batch.size < stc_jinja_need_int(c, size))
        stc_jinja_append(c, &batch, fill);
    *out_item = batch;
    return batch.size > 0;
}

static jinja_value batched(jinja_context *c, const jinja_call *call) {
    return begin(c, next_batch, call);
}

static jinja_value items(jinja_context *c, const jinja_call *call) {
    return begin(c, next_pair, call);
}

static jinja_value map(jinja_context *c, const jinja_call *call) {
    return begin(c, next_mapped, call);
}

static jinja_value selected(jinja_context *c, const jinja_call *call) {
    return begin(c, next_selected, call);
}

static jinja_value unique(jinja_context *c, const jinja_call *call) {
    return begin(c, next_unique, call);
}

const jinja_builtin stc_jinja_lazy_filters[] = {
    {"batch", batched, "linecount fill_with", 1, 0},
    {"items", items, "", 0, 0},
    {"map", map, NULL, 0, 0},
    {"reject", selected, NULL, 0, REJECTS},
    {"rejectattr", selected, NULL, 0, REJECTS | BY_ATTRIBUTE},
    {"select", selected, NULL, 0, 0},
    {"selectattr", selected, NULL, 0, BY_ATTRIBUTE},
    {"unique", unique, "case_sensitive attribute", 0, 0},
    {0},
};

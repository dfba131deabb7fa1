// Prints what each of jansson's functions that Stagecoach uses makes of some inputs.
#include <jansson.h>

#include <math.h>

static void show(json_t *value) {
    const size_t styles[] = {0, JSON_COMPACT | JSON_REAL_PRECISION(15), JSON_EMBED,
                             JSON_INDENT(2) | JSON_SORT_KEYS};
    for (size_t i = 0; i < sizeof styles / sizeof *styles; i++) {
        char *text = json_dumps(value, styles[i] | JSON_ENCODE_ANY);
        printf("%zu %s\n", json_dumpb(value, NULL, 0, styles[i]), text ? text : "refused");
        free(text);
    }
    json_decref(value);
}

static void read_texts(void) {
    const char *const texts[] = {
        " {\"b\": [true, false, null], \"a\": {\"c\": {}, \"d\": []}} ",
        "[1, -2, 0.1, 1e-7, 2E+20, 3.0, 9007199254740993]",
        "[\"\", \"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u0001\\u00e9\\u20ac\\ud83d\\ude00é\"]",
        "{\"twice\": 1, \"twice\": 2}",
        "7",
        "\"x\"",
        "",
        "[1,]",
        "[1 2]",
        "{\"a\" 1}",
        "{1: 2}",
        "[1] x",
        "[\"\\ud83d\"]",
        "[\"\\x\"]",
        "[\"a\nb\"]",
        "[\"a",
        "[\"\\",
        "[-]",
        "[tru]",
        "{\"a\":"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        show(json_loads(texts[i], 0, NULL));
        show(json_loads(texts[i], JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL));
    }
}

static void pack_and_unpack(void) {
    show(json_pack("{ss sb si sI sf sn so s[ss*] s{}}", "s", "text", "b", 1, "i", -3, "I",
                   1LL << 40, "f", 0.5, "n", "o", json_sprintf("%d", 12), "list", "kept", NULL,
                   "empty"));
    show(json_pack("{so so}", "missing", NULL, "next", json_array()));
    show(json_pack("[f]", NAN));
    const char *const entries[] = {"{\"a\": \"x\", \"b\": [1, 2], \"c\": 0}", "{\"a\": \"x\"}",
                                   "{\"a\": \"x\", \"b\": [1, 2, 3]}", "{\"a\": 1, \"b\": [1, 2]}",
                                   "[]"};
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
        json_t *entry = json_loads(entries[i], 0, NULL);
        const char *text = NULL;
        json_int_t first = 0, second = 0;
        if (json_unpack(entry, "{ss s[II!]}", "a", &text, "b", &first, &second) == 0)
            printf("%zu %s %lld %lld\n", i, text, first, second);
        json_decref(entry);
    }
}

static void edit(void) {
    json_t *object = json_loads("{\"a\": 1, \"b\": [2.5], \"c\": \"three\", \"d\": 4}", 0, NULL);
    json_t *copy = json_deep_copy(object);
    printf("%d", json_object_del(object, "a"));
    printf("%d", json_object_del(object, "a"));
    printf("%d", json_object_set(object, "d", json_object_get(copy, "b")));
    printf("%d", json_array_append_new(json_object_get(object, "b"), json_stringn("abc", 2)));
    printf("%d\n", json_array_append_new(object, json_null()));
    for (void *at = json_object_iter(copy); at; at = json_object_iter_next(copy, at)) {
        json_t *value = json_object_iter_value(at);
        printf("%s %lld %g %g %zu %zu\n", json_object_iter_key(at), json_integer_value(value),
               json_real_value(value), json_number_value(value), json_string_length(value),
               json_array_size(value));
    }
    show(json_incref(object));
    printf("%d", json_equal(object, copy));
    printf("%d", json_object_update_new(object, json_deep_copy(copy)));
    printf("%d", json_equal(object, copy));
    printf("%d\n", json_object_update(object, NULL));
    show(object);
    show(copy);
}

int main(void) {
    read_texts();
    pack_and_unpack();
    edit();
    return 0;
}

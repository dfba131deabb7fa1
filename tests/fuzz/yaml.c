// The input is a file for --config.
#include "fuzz/target.h"

#include "cli/options/config/yaml_entries.h"

#include <stdlib.h>

static void prepare(void) {
    ADD_SEED(text_of("model: tiny # fresh\ndata:\n  - a.txt\n  - 'b c.txt'\nlr: 1e-4\npack: yes\n"
                     "columns: {prompt: question, completion: \"an\\u00e9swer\"}\nseed: ~\n"));
    ADD_SEED(text_of("\xef\xbb\xbf---\r\nprompt: |\r\n  one\r\n  two\r\nbetas: [0.9, &b 0.95]\r\n"
                     "datasets:\r\n- path: x\r\n  type: {a: [*b]}\r\neps: !!float 1\r\n...\r\n"));
    ADD_SEED(text_of("{\"steps\": 3, \"freeze\": [\"*.h.*\", \"null\", \"\", \" no\\t\"]}"));
    static const char wide[] = "\xff\xfe"
                               "a\0:\0 \0\xe9\0\n\0";
    ADD_SEED((bytes){wide, sizeof wide - 1});
}

// The words and the lists, which are what a run writes.
static json_t *values_of(const json_t *entries) {
    json_t *values = json_object();
    for (size_t index = 0; index < json_array_size(entries); index++) {
        const json_t *entry = json_array_get(entries, index);
        json_t *value = json_object_get(entry, "value");
        REQUIRE(value && json_integer_value(json_object_get(entry, "line")) > 0);
        if (!json_object_get(entry, "flaw") && (json_is_string(value) || json_is_array(value)))
            json_object_set(values, json_string_value(json_object_get(entry, "key")), value);
    }
    return values;
}

static void write_and_read(json_t *values) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    REQUIRE(out);
    REQUIRE_OK(yaml_entries_print(out, values));
    REQUIRE(fclose(out) == 0);
    json_t *entries = NULL;
    REQUIRE_OK(yaml_entries_parse("again.yaml", text, size, &entries));
    json_t *again = values_of(entries);
    REQUIRE(json_equal(again, values));
    json_decref(again);
    json_decref(entries);
    free(text);
}

static bool run(const input *in) {
    json_t *entries = NULL;
    stc_status status =
        yaml_entries_parse("a.yaml", in->parts[0].data, in->parts[0].size, &entries);
    const char *message = stc_status_message(status);
    REQUIRE(!status || (strncmp(message, "a.yaml:", 7) == 0 && strtol(message + 7, NULL, 10) > 0));
    bool is_accepted = accepted(status);
    if (is_accepted) {
        json_t *values = values_of(entries);
        write_and_read(values);
        json_decref(values);
    }
    json_decref(entries);
    return is_accepted;
}

const target yaml_target = {
    "yaml",
    "--- ... %YAML %TAG &a *a <<: ? ! !!str !!binary | > |- [ ] { } , : - # ' \" \\0 \\x \\ud800 "
    "\\N \\L ~ null \t \r \n \xc2\x85 \xff\xfe",
    prepare,
    run,
};

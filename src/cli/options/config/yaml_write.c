// libyaml quotes what its syntax needs. Here is only what would be read as another type.
#include "cli/options/config/yaml_entries.h"

#include "cli/options/choices.h"

#include <ctype.h>
#include <string.h>
#include <yaml.h>

static bool could_be_no_string(const char *word) {
    return !(isalpha((unsigned char)*word) || *word == '/') ||
           choices_include("null Null NULL true True TRUE false False FALSE yes Yes YES no No NO "
                           "on On ON off Off OFF y Y n N",
                           word);
}

// YAML 1.1 takes 1e-05 for a string, and 1.0e-05 for a number.
static stc_short_text format_plain(const json_t *value) {
    stc_short_text plain;
    if (json_is_boolean(value)) {
        snprintf(plain.text, sizeof plain.text, "%s", json_is_true(value) ? "true" : "false");
    } else if (json_is_integer(value)) {
        snprintf(plain.text, sizeof plain.text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else {
        stc_short_text exact = stc_format_exact(json_real_value(value));
        int digits = (int)strcspn(exact.text, ".e");
        snprintf(plain.text, sizeof plain.text, "%.*s%s%.40s", digits, exact.text,
                 exact.text[digits] == 'e' ? ".0" : "", exact.text + digits);
    }
    return plain;
}

// Each gives the node's number, or 0 if there is no memory.

static int add_word(yaml_document_t *document, const char *word, bool quotes) {
    return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)word, -1,
                                    quotes ? YAML_SINGLE_QUOTED_SCALAR_STYLE
                                           : YAML_ANY_SCALAR_STYLE);
}

static int add_value(yaml_document_t *document, const json_t *value) {
    const char *word = json_string_value(value);
    if (word)
        return add_word(document, word, could_be_no_string(word));
    if (!json_is_array(value))
        return add_word(document, format_plain(value).text, false);
    int list = yaml_document_add_sequence(document, NULL,
                                          json_is_number(json_array_get(value, 0))
                                              ? YAML_FLOW_SEQUENCE_STYLE
                                              : YAML_BLOCK_SEQUENCE_STYLE);
    for (size_t index = 0; list && index < json_array_size(value); index++) {
        int item = add_value(document, json_array_get(value, index));
        if (!item || !yaml_document_append_sequence_item(document, list, item))
            return 0;
    }
    return list;
}

static int add_mapping(yaml_document_t *document, json_t *values) {
    int mapping = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
    for (void *at = json_object_iter(values); mapping && at;
         at = json_object_iter_next(values, at)) {
        const char *name = json_object_iter_key(at);
        int key = add_word(document, name, could_be_no_string(name));
        int value = add_value(document, json_object_iter_value(at));
        if (!key || !value || !yaml_document_append_mapping_pair(document, mapping, key, value))
            return 0;
    }
    return mapping;
}

static bool emit(yaml_emitter_t *emitter, json_t *values) {
    yaml_document_t document;
    if (!yaml_document_initialize(&document, NULL, NULL, NULL, true, true))
        return false;
    if (add_mapping(&document, values)) // dumping deletes the document
        return yaml_emitter_dump(emitter, &document) && yaml_emitter_flush(emitter);
    yaml_document_delete(&document);
    return false;
}

stc_status yaml_entries_print(FILE *out, json_t *values) {
    yaml_emitter_t emitter;
    if (!yaml_emitter_initialize(&emitter))
        return stc_out_of_memory();
    yaml_emitter_set_output_file(&emitter, out);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);
    bool is_done = emit(&emitter, values);
    yaml_emitter_delete(&emitter);
    return is_done ? STC_OK : stc_out_of_memory();
}

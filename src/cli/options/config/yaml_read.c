// libyaml's events are read one by one. So no alias is ever expanded, and depth is known at once.
#include "cli/options/config/yaml_entries.h"

#include "cli/options/choices.h"

#include <ctype.h>
#include <string.h>
#include <yaml.h>

typedef struct reader {
    const char *name, *text;
    size_t size;
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *entry; // the last that was begun
} reader;

// ---- Errors ----

// The key that a line begins with. An item of a list has the last one. Zeros are those of UTF-16.
static stc_short_text key_at(const reader *r, size_t line) {
    size_t at = 0, length = 0;
    for (size_t passed = 0; at < r->size && passed < line; at++)
        passed += r->text[at] == '\n';
    while (at < r->size && (strchr(" \t", r->text[at]) || !isascii(r->text[at])))
        at++;
    stc_short_text key = {""};
    for (; at < r->size && length + 1 < sizeof key.text; at++) {
        if (r->text[at] && !isalnum((unsigned char)r->text[at]) && !strchr("_-", r->text[at]))
            break;
        if (r->text[at])
            key.text[length++] = r->text[at];
    }
    if (!isalpha((unsigned char)key.text[strspn(key.text, "-")]))
        snprintf(key.text, sizeof key.text, "%s",
                 r->entry ? json_string_value(json_object_get(r->entry, "key")) : "");
    return key;
}

// libyaml counts lines from 0.
static stc_status refuse(const reader *r, size_t line, const char *cause, const char *way_out) {
    stc_short_text key = key_at(r, line);
    return stc_fail(STC_INVALID, "%s:%zu: %s%s%s; %s", r->name, line + 1, key.text,
                    key.text[0] ? ": " : "", cause, way_out);
}

static stc_status refuse_event(const reader *r, const char *cause, const char *way_out) {
    return refuse(r, r->event.start_mark.line, cause, way_out);
}

static stc_status refuse_syntax(const reader *r) {
    const yaml_parser_t *p = &r->parser;
    if (p->error == YAML_MEMORY_ERROR)
        return stc_out_of_memory();
    if (p->error == YAML_READER_ERROR) {
        size_t line = 0;
        for (size_t at = 0; at < p->problem_offset && at < r->size; at++)
            line += r->text[at] == '\n';
        return refuse(r, line, p->problem, "save the file as plain text in UTF-8");
    }

    // What was left open shows only further on, so its start is the place to look.
    static const struct {
        const char *sign, *way_out;
        bool is_at_start;
    } causes[] = {
        {"tab character", "indent with spaces", false},
        {"any token",
         "indent with spaces and not tabs, and quote or remove what starts with `, @ or %", false},
        {"an alias", "quote a value that starts with *", false},
        {"escape", "put a value with backslashes in single quotes", false},
        {"hexdecimal", "put a value with backslashes in single quotes", false},
        {"simple key", "write 'key: value', with a space after the colon", true},
        {"quoted scalar", "close the quotes", true},
        {"a flow", "close the brackets, with commas between the items", true},
        {"mapping values",
         "start each key in the same column, with a space after its colon, and quote a value with "
         "': ' in it",
         false},
    };
    char cause[256];
    snprintf(cause, sizeof cause, "%s%s%s", p->problem, p->context ? " " : "",
             p->context ? p->context : "");
    for (int index = 0; index < STC_COUNT(causes); index++)
        if (strstr(cause, causes[index].sign))
            return refuse(r,
                          causes[index].is_at_start ? p->context_mark.line : p->problem_mark.line,
                          cause, causes[index].way_out);
    return refuse(r, p->problem_mark.line, cause, "check its indentation and its quotes");
}

// ---- Events ----

static stc_status advance(reader *r) {
    yaml_event_delete(&r->event);
    return yaml_parser_parse(&r->parser, &r->event) ? STC_OK : refuse_syntax(r);
}

static bool is_at(const reader *r, yaml_event_type_t type) {
    return r->event.type == type;
}

static int depth_change(const reader *r) {
    return (is_at(r, YAML_SEQUENCE_START_EVENT) || is_at(r, YAML_MAPPING_START_EVENT)) -
           (is_at(r, YAML_SEQUENCE_END_EVENT) || is_at(r, YAML_MAPPING_END_EVENT));
}

static const char *word_of(const reader *r) {
    return (const char *)r->event.data.scalar.value;
}

static bool is_null(const reader *r) {
    if (!is_at(r, YAML_SCALAR_EVENT))
        return false;
    if (r->event.data.scalar.tag)
        return strcmp((const char *)r->event.data.scalar.tag, YAML_NULL_TAG) == 0;
    return r->event.data.scalar.plain_implicit &&
           (!*word_of(r) || choices_include("~ null Null NULL", word_of(r)));
}

// A tag such as !!float says nothing that the option does not. One such as !include would.
static bool has_unknown_tag(const reader *r) {
    const char *tag = (const char *)r->event.data.scalar.tag;
    return tag && !choices_include(
                      YAML_STR_TAG " " YAML_INT_TAG " " YAML_FLOAT_TAG " " YAML_BOOL_TAG, tag);
}

// Why the event is no word, or NULL.
static const char *flaw_of_word(const reader *r) {
    if (is_at(r, YAML_ALIAS_EVENT))
        return "has an alias; write its value out, or quote a value that starts with *";
    if (!is_at(r, YAML_SCALAR_EVENT))
        return "has lists or mappings within each other; give plain values";
    if (has_unknown_tag(r))
        return "has a tag; write its value out, or quote a value that starts with !";
    if (strlen(word_of(r)) != r->event.data.scalar.length)
        return "has the character U+0000; remove it";
    return is_null(r) ? "has an empty item; remove it, or quote it" : NULL;
}

// ---- Values ----

static void note_flaw(reader *r, const char *flaw) {
    if (!json_object_get(r->entry, "flaw"))
        json_object_set_new(r->entry, "flaw", json_string(flaw));
}

// Moves to the last event of the node. One that is no word gives an empty one.
static stc_status read_word(reader *r, int depth, json_t **out_word) {
    const char *flaw = flaw_of_word(r);
    if (flaw)
        note_flaw(r, flaw);
    for (int open = depth_change(r); open; open += depth_change(r)) {
        if (depth + open > CONFIG_MOST_DEPTH)
            return refuse_event(r, "lists and mappings lie more than 16 deep", "give plain values");
        STC_TRY(advance(r));
    }
    *out_word = json_string(flaw ? "" : word_of(r));
    return *out_word ? STC_OK : refuse_event(r, "an escape is no character", "remove it");
}

static stc_status read_list(reader *r, json_t *list) {
    for (;;) {
        json_t *item = NULL;
        STC_TRY(advance(r));
        if (is_at(r, YAML_SEQUENCE_END_EVENT))
            return STC_OK;
        STC_TRY(read_word(r, 2, &item));
        json_array_append_new(list, item);
    }
}

static stc_status read_mapping(reader *r, json_t *mapping) {
    stc_status status = advance(r);
    while (!status && !is_at(r, YAML_MAPPING_END_EVENT)) {
        json_t *key = NULL, *item = NULL;
        status = read_word(r, 2, &key);
        if (!status)
            status = advance(r);
        if (!status && is_null(r))
            item = json_string("");
        else if (!status)
            status = read_word(r, 2, &item);
        if (!status && json_object_get(mapping, json_string_value(key)))
            note_flaw(r, "has a name twice; keep one");
        if (!status) {
            json_object_set_new(mapping, json_string_value(key), item);
            status = advance(r);
        }
        json_decref(key);
    }
    return status;
}

static stc_status read_value(reader *r) {
    bool is_list = is_at(r, YAML_SEQUENCE_START_EVENT), nests = depth_change(r);
    json_t *value = is_list ? json_array() : nests ? json_object() : json_null();
    if (!nests && !is_null(r))
        STC_TRY(read_word(r, 1, &value));
    json_object_set_new(r->entry, "value", value);
    return is_list ? read_list(r, value) : nests ? read_mapping(r, value) : STC_OK;
}

// ---- The document ----

static const char form[] =
    "write a line 'key: value' for each option, with a plain space after the colon";

static stc_status read_entries(reader *r, json_t *entries) {
    for (;;) {
        STC_TRY(advance(r));
        if (is_at(r, YAML_MAPPING_END_EVENT))
            return STC_OK;
        if (json_array_size(entries) == CONFIG_MOST_KEYS)
            return refuse_event(r, "there are more than 512 keys", "is this a config?");
        json_t *entry = flaw_of_word(r) ? NULL
                                        : json_pack("{ss si}", "key", word_of(r), "line",
                                                    (int)r->event.start_mark.line + 1);
        if (!entry)
            return refuse_event(r, "this is no option's name", form);
        json_array_append_new(entries, r->entry = entry);
        STC_TRY(advance(r));
        STC_TRY(read_value(r));
    }
}

// An empty document, as a last line of three dashes makes, counts for nothing.
static stc_status read_documents(reader *r, json_t *entries) {
    for (bool has_had_one = false; !is_at(r, YAML_STREAM_END_EVENT);) {
        STC_TRY(advance(r));
        bool is_node = depth_change(r) || is_at(r, YAML_ALIAS_EVENT) || is_at(r, YAML_SCALAR_EVENT);
        if (!is_node || is_null(r))
            continue;
        if (has_had_one)
            return refuse_event(r, "a second document begins", "remove the '---' above it");
        if (!is_at(r, YAML_MAPPING_START_EVENT))
            return refuse_event(r, "this is no mapping of options", form);
        has_had_one = true;
        STC_TRY(read_entries(r, entries));
    }
    return STC_OK;
}

stc_status yaml_entries_parse(const char *name, const char *text, size_t size,
                              json_t **out_entries) {
    reader r = {.name = name, .text = text, .size = size};
    *out_entries = json_array();
    if (!yaml_parser_initialize(&r.parser))
        return stc_out_of_memory();
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)text, size);
    stc_status status = read_documents(&r, *out_entries);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    return status;
}

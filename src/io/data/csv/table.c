#include "io/data/csv/table.h"

#include "base/integer.h"
#include "io/data/records/columns.h"
#include "io/data/records/encoders.h"
#include "io/data/records/format.h"
#include "io/data/records/parser.h"
#include "io/text/utf8.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { SEARCHED_ROWS = 32, QUOTED_BYTES = 80 };

// ---- Cells ----

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

// A table cannot tell an empty text from none. An empty reply is a row that nobody filled in.
static bool may_be_empty(const stc_table *table, const char *name) {
    static const char *const openings[] = {"prompt",    "instruction", "messages", "conversations",
                                           "input_ids", "segments",    NULL};
    if (strcmp(name, "text") != 0)
        return strcmp(name, "prompt") == 0 || strcmp(name, "instruction") == 0;
    for (void *at = json_object_iter(table->keys); at; at = json_object_iter_next(table->keys, at))
        if (is_among(json_string_value(json_object_iter_value(at)), openings))
            return false;
    return true;
}

// Lists are written as JSON. In a column of words, brackets are words too, unless they hold turns.
static bool holds_a_list(const char *name, const char *cell) {
    static const char *const lists[] = {"messages", "conversations", "history", "segments",
                                        "tools",    "functions",     "images",  NULL};
    if (strcmp(name, "prompt") == 0 || strcmp(name, "completion") == 0)
        return strncmp(cell, "[{", 2) == 0 && (strstr(cell, "\"role\"") || strstr(cell, "'role'"));
    return *cell == '[' && (is_among(name, lists) || stc_is_token_array_key(name));
}

stc_status stc_parse_cell(const json_t *cell, int64_t line, json_t **out_value) {
    const char *text = json_string_value(cell);
    int64_t size = (int64_t)json_string_length(cell);
    stc_json_scan scan = {"the record", .limits = &stc_record_limits};
    STC_TRY(stc_json_scan_bytes(&scan, text, size));
    return stc_parse_record((stc_raw_record){text, size, .line = line}, out_value);
}

static stc_status value_of(const stc_table *table, const char *name, json_t *cell,
                           json_t **out_value) {
    const char *text = json_string_value(cell);
    int64_t size = (int64_t)json_string_length(cell);
    STC_REQUIRE(stc_utf8_valid_size(text, size) == size,
                "\"%s\" is not UTF-8; save the file as \"CSV UTF-8\"", name);
    const json_t *known = json_object_get(table->keys, name);
    const char *key = known ? json_string_value(known) : "";
    if (holds_a_list(key, text))
        return stc_status_wrap(stc_parse_cell(cell, table->reader.row_line, out_value), "\"%s\"",
                               name);
    *out_value = size || may_be_empty(table, key) ? json_incref(cell) : json_null();
    return STC_OK;
}

static stc_status add_member(const stc_table *table, size_t column, json_t *cell, json_t *object) {
    char spare[320];
    const char *name = json_string_value(json_array_get(table->header.names, column));
    if (!*name) {
        snprintf(spare, sizeof spare, "column %zu", column + 1);
        name = spare;
    } else if (json_object_get(object, name)) {
        snprintf(spare, sizeof spare, STC_DEFECT_MARK "%s", name);
        if (json_object_set_new_nocheck(object, spare, json_null()))
            return stc_out_of_memory();
        if (!json_string_length(cell))
            return STC_OK;
    }
    json_t *value = NULL;
    STC_TRY(value_of(table, name, cell, &value));
    return json_object_set_new_nocheck(object, name, value) ? stc_out_of_memory() : STC_OK;
}

// ---- Rows ----

static stc_status fill_object(const stc_table *table, const json_t *cells, json_t *object) {
    size_t columns = json_array_size(table->header.names);
    while (!json_string_length(json_array_get(table->header.names, columns - 1)))
        columns--;
    STC_REQUIRE(!stc_csv_count_filled(cells, columns),
                "the row has more cells than the %zu that the header names; put quotes around a "
                "cell that holds the separator",
                columns);
    for (size_t at = 0; at < columns && at < json_array_size(cells); at++)
        STC_TRY(add_member(table, at, json_array_get(cells, at), object));
    return STC_OK;
}

// Files that were joined with cat have it between their rows, perhaps after a byte-order mark.
static bool repeats_header(const stc_table *table, const json_t *cells) {
    const json_t *names = table->header.names;
    bool is_same = json_array_size(cells) == json_array_size(names);
    for (size_t at = 0; is_same && at < json_array_size(names); at++) {
        const char *cell = json_string_value(json_array_get(cells, at));
        cell += strncmp(cell, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        is_same = strcasecmp(cell, json_string_value(json_array_get(names, at))) == 0;
    }
    return is_same;
}

stc_status stc_table_next(stc_table *table, stc_raw_record *out_raw) {
    const char *path = table->text->file.path;
    *out_raw = (stc_raw_record){0};
    json_t *cells = NULL;
    do
        STC_TRY(stc_csv_reader_next(&table->reader, &cells));
    while (cells && repeats_header(table, cells));
    STC_REQUIRE(cells || table->records || !table->text->ended, "%s holds no records", path);
    if (!cells)
        return STC_OK;
    table->records++;
    json_t *object = json_object();
    stc_status status = object ? fill_object(table, cells, object) : stc_out_of_memory();
    if (status)
        json_decref(object);
    else
        *out_raw = (stc_raw_record){.line = table->reader.row_line, .object = object};
    return stc_status_wrap(status, "%s, line %" PRId64, path, table->reader.row_line);
}

stc_status stc_table_slide(stc_table *table) {
    int64_t used = table->reader.used;
    table->reader.used = 0;
    return stc_text_slide(table->text, used);
}

// ---- The whole ----

static stc_status refuse_headless(const stc_text *text, const stc_dataset_options *options) {
    const stc_record_format *format = options->format;
    const char *start = (const char *)text->bytes;
    int64_t size = stc_min(text->size, QUOTED_BYTES);
    const char *end = memchr(start, '\n', (size_t)size);
    return stc_fail(STC_INVALID,
                    "%s starts with '%.*s', but a table needs a header with %s; say which "
                    "column is which with %s KEY=COLUMN%s",
                    text->file.path, (int)stc_utf8_valid_size(start, end ? end - start : size),
                    start, stc_needed_keys(format).text, stc_columns_name(options),
                    format ? "" : ", or give it the extension .text to mean plain text");
}

// A record whose values are its own names shows where each column goes.
static stc_status find_keys(stc_table *table, const stc_dataset_options *options) {
    json_t *names = json_object(), *renamed = NULL;
    table->keys = json_object();
    bool failed = !names || !table->keys;
    for (size_t at = 0; at < json_array_size(table->header.names) && !failed; at++) {
        json_t *name = json_array_get(table->header.names, at);
        failed = json_object_set_nocheck(names, json_string_value(name), name);
    }
    stc_status status = failed ? STC_OK : stc_columns_apply(options, names, &renamed);
    for (void *at = json_object_iter(renamed); at; at = json_object_iter_next(renamed, at))
        failed |=
            json_object_set_new_nocheck(table->keys, json_string_value(json_object_iter_value(at)),
                                        json_string_nocheck(json_object_iter_key(at))) != 0;
    json_decref(renamed);
    json_decref(names);
    return failed ? stc_out_of_memory() : status;
}

stc_status stc_table_open(stc_table *table, stc_text *text, const stc_dataset_options *options) {
    *table = (stc_table){.text = text};
    STC_TRY(stc_table_header_find(text, options, SEARCHED_ROWS, &table->header));
    if (!table->header.names)
        return refuse_headless(text, options);
    STC_TRY(find_keys(table, options));
    return stc_csv_reader_open(&table->reader, text, table->header.end, table->header.dialect);
}

void stc_table_close(stc_table *table) {
    stc_csv_reader_close(&table->reader);
    json_decref(table->header.names);
    json_decref(table->keys);
    *table = (stc_table){0};
}

#include "io/data/csv/header.h"

#include "io/data/formats/record.h"
#include "io/data/records/columns.h"

#include <string.h>
#include <strings.h>

enum { LONGEST_NAME = 255 };

typedef struct header_search {
    const stc_text *text;
    const stc_dataset_options *options;
    int most_rows;
    bool (*accepts)(const stc_dataset_options *options, json_t *keys, bool is_table_row);
    bool is_before_renaming;
} header_search;

static stc_status add_name(const char *cell, json_t *names, json_t *keys) {
    char name[LONGEST_NAME + 1] = "";
    cell += strspn(cell, " ");
    size_t length = strnlen(cell, LONGEST_NAME);
    while (length && cell[length - 1] == ' ')
        length--;
    for (size_t at = 0; at < length; at++)
        name[at] = (char)(cell[at] >= 'A' && cell[at] <= 'Z' ? cell[at] - 'A' + 'a' : cell[at]);
    bool failed = json_array_append_new(names, json_string_nocheck(name)) ||
                  json_object_set_new_nocheck(keys, name, json_true());
    return failed ? stc_out_of_memory() : STC_OK;
}

// The names stay NULL if they make no format.
static stc_status read_names(const header_search *asked, const json_t *cells, json_t **out_names) {
    json_t *names = json_array(), *keys = json_object();
    stc_status status = STC_OK;
    for (size_t at = 0; at < json_array_size(cells) && !status; at++)
        status = add_name(json_string_value(json_array_get(cells, at)), names, keys);
    json_t *renamed = NULL;
    if (!status && !asked->is_before_renaming)
        status = stc_columns_apply(asked->options, keys, &renamed);
    if (!status && asked->accepts(asked->options, renamed ? renamed : keys, true))
        *out_names = json_incref(names);
    json_decref(renamed);
    json_decref(keys);
    json_decref(names);
    return status;
}

// People who type "prompt, completion" put a space before each cell of the rows too.
static stc_csv_dialect dialect_of(const stc_csv_reader *reader, uint8_t separator) {
    size_t columns = json_array_size(reader->cells), padded = 0;
    const uint8_t *end = reader->text->bytes + reader->used;
    for (const uint8_t *at = end - reader->row_bytes; at + 1 < end; at++)
        padded += at[0] == separator && at[1] == ' ';
    if (columns == 1)
        return (stc_csv_dialect){.separator = STC_NO_SEPARATOR};
    return (stc_csv_dialect){separator, padded >= columns - 1};
}

// A row is a title only if it has a single cell, or fewer than the header. So a cell that happens
// to say "text" is not taken for a header.
static stc_status search(const header_search *asked, stc_csv_reader *reader, uint8_t separator,
                         stc_table_header *out_header) {
    size_t needed = 1;
    for (int row = 0; row < asked->most_rows && !out_header->names; row++) {
        json_t *cells = NULL;
        STC_TRY(stc_csv_reader_next(reader, &cells));
        if (!cells)
            return STC_OK;
        size_t filled = stc_csv_count_filled(cells, 0);
        if (filled >= needed)
            STC_TRY(read_names(asked, cells, &out_header->names));
        needed = filled > 1 && filled >= needed ? filled + 1 : needed;
    }
    out_header->end = reader->used;
    out_header->dialect = dialect_of(reader, separator);
    return STC_OK;
}

// Under a wrong separator, the quotes may well make no sense.
static stc_status try_separator(const header_search *asked, int64_t start, uint8_t separator,
                                stc_table_header *best) {
    stc_csv_reader reader;
    stc_table_header found = {0};
    stc_status status = stc_csv_reader_open(&reader, asked->text, start,
                                            (stc_csv_dialect){separator, .is_padded = true});
    if (!status)
        status = search(asked, &reader, separator, &found);
    stc_csv_reader_close(&reader);
    bool is_better = json_array_size(found.names) > json_array_size(best->names);
    json_decref(is_better ? best->names : found.names);
    *best = is_better ? found : *best;
    return stc_status_ignore(status, STC_INVALID);
}

static stc_status try_separators(const header_search *asked, stc_table_header *out_header) {
    const stc_text *text = asked->text;
    const char *bytes = (const char *)text->bytes;
    if (text->size > 6 && strncasecmp(bytes, "sep=", 4) == 0 &&
        (bytes[5] == '\n' || bytes[5] == '\r'))
        return try_separator(asked, 6, text->bytes[4], out_header);
    for (const char *separator = ",;\t|"; *separator; separator++)
        STC_TRY(try_separator(asked, 0, (uint8_t)*separator, out_header));
    return STC_OK;
}

// Then its rows are refused with the column that they lack.
static bool is_mentioned(const stc_dataset_options *options, json_t *keys, bool is_table_row) {
    (void)is_table_row;
    return stc_columns_mention(options, keys);
}

stc_status stc_table_header_find(const stc_text *text, const stc_dataset_options *options,
                                 int most_rows, stc_table_header *out_header) {
    *out_header = (stc_table_header){0};
    header_search asked = {text, options, most_rows, .accepts = stc_keys_suit_format};
    STC_TRY(try_separators(&asked, out_header));
    asked.accepts = stc_keys_are_known;
    if (!out_header->names && (options->format || options->other_task))
        STC_TRY(try_separators(&asked, out_header));
    asked.accepts = is_mentioned;
    asked.is_before_renaming = true;
    return !out_header->names && options->columns ? try_separators(&asked, out_header) : STC_OK;
}

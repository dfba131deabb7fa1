#include "io/data/arrow/table.h"

#include "base/integer.h"
#include "base/library.h"
#include "io/data/files/source_file.h"
#include "io/data/records/columns.h"
#include "io/data/records/place.h"
#include "io/data/spill.h"
#include "io/json/json.h"
#include "io/json/python.h"
#include "io/text/magic.h"

#include <dlfcn.h>
#include <string.h>

enum { WINDOW_BYTES = 1 << 20, USUAL_EXPANSION = 16 };

stc_status stc_arrow_detect(const stc_reader *file, stc_arrow_format *out_format) {
    char start[6] = "";
    STC_TRY(stc_reader_read(file, 0, stc_min(file->size, sizeof start), start));
    *out_format = memcmp(start, "PAR1", 4) == 0               ? STC_PARQUET
                  : memcmp(start, "ARROW1", 6) == 0           ? STC_IPC_FILE
                  : memcmp(start, "\xff\xff\xff\xff", 4) == 0 ? STC_IPC_STREAM
                                                              : STC_NOT_ARROW;
    return STC_OK;
}

static const char *path_of(const stc_arrow_table *table) {
    return table->context->file->path;
}

// `row` is the one that was asked for.
static stc_status refusal(const stc_arrow_table *table, const stc_arrow_problem *problem,
                          int64_t row) {
    if (problem->cause == STC_ARROW_OUT_OF_MEMORY)
        return stc_out_of_memory();
    if (problem->cause == STC_ARROW_BAD_ROW)
        return stc_locate_record_error((stc_record_place){path_of(table), .number = row},
                                       stc_fail(STC_INVALID, "%s", problem->text));
    return stc_fail(problem->cause == STC_ARROW_IO_FAILED ? STC_IO_FAILED : STC_INVALID, "%s %s",
                    path_of(table), problem->text);
}

// ---- Opening ----

static stc_status refuse_misnamed(const stc_reader *file) {
    STC_TRY(stc_refuse_foreign_file(file));
    return stc_fail(STC_INVALID,
                    "%s is named as a Parquet or Arrow file, but does not start as one; fetch or "
                    "write it again without encryption, or name it for what it holds",
                    file->path);
}

bool stc_arrow_find_module(stc_path *out_path) {
    return stc_library_find_module(STC_ARROW_MODULE_NAME, out_path);
}

// The other columns are there too, as false, since `columns` may put one in a class's place.
static stc_status list_classes(json_t *features, json_t *classes) {
    for (void *at = json_object_iter(features); at; at = json_object_iter_next(features, at)) {
        const json_t *feature = json_object_iter_value(at);
        const char *type = json_string_value(json_object_get(feature, "_type"));
        json_t *names = json_object_get(feature, "names");
        bool has_names = names && type && strcmp(type, "ClassLabel") == 0;
        if (json_object_set_nocheck(classes, json_object_iter_key(at),
                                    has_names ? names : json_false()))
            return stc_out_of_memory();
    }
    return STC_OK;
}

// `datasets` writes {"info": {"features": {"label": {"_type": "ClassLabel", "names": [...]}}}}.
static stc_status read_classes(stc_arrow_table *table, const char *text) {
    if (!*text)
        return STC_OK;
    json_t *metadata = NULL;
    STC_TRY(stc_status_wrap(
        stc_json_parse("the metadata \"huggingface\"", text, strlen(text), &metadata), "%s",
        path_of(table)));
    json_t *features = json_object_get(json_object_get(metadata, "info"), "features");
    json_t *classes = json_object();
    stc_status status = classes ? list_classes(features, classes) : stc_out_of_memory();
    if (!status)
        status = stc_columns_apply(table->context->options, classes, &table->classes);
    json_decref(classes);
    json_decref(metadata);
    return status;
}

static stc_status open_reader(stc_arrow_table *table) {
    static const char name[] = STC_ARROW_MODULE_NAME;
    stc_path path;
    void *library = dlopen(stc_arrow_find_module(&path) ? path.text : name, RTLD_NOW | RTLD_LOCAL);
    table->module = library ? dlsym(library, "stc_arrow_functions") : NULL;
    STC_REQUIRE(table->module,
                "%s is %s, and the module that reads those cannot be loaded (%s); build Stagecoach "
                "again with scripts/build, which fetches Apache Arrow's libraries from PyPI, or "
                "first install libparquet-dev 21 or later",
                path_of(table), table->input.format == STC_PARQUET ? "Parquet" : "Arrow",
                dlerror());
    stc_arrow_problem problem;
    table->reader = table->module->open(&table->input, &problem);
    return table->reader ? read_classes(table, table->module->features(table->reader))
                         : refusal(table, &problem, 1);
}

stc_status stc_arrow_table_open(stc_arrow_table *table, const stc_open_context *context) {
    const stc_reader *file = &context->file->reader;
    *table = (stc_arrow_table){context, .input = {file->descriptor, file->size,
                                                  .most_row_bytes = stc_record_limits.bytes,
                                                  .temporary_folder = stc_temporary_folder(),
                                                  .foreign_mark = STC_FOREIGN_MARK}};
    STC_TRY(stc_arrow_detect(file, &table->input.format));
    if (!table->input.format)
        return refuse_misnamed(file);
    return open_reader(table);
}

void stc_arrow_table_close(stc_arrow_table *table) {
    if (table->reader)
        table->module->close(table->reader);
    json_decref(table->classes);
    stc_buffer_clear(&table->window);
    stc_status_free(table->beyond);
    *table = (stc_arrow_table){0};
}

// ---- Measuring ----

static stc_status read_to_end(const stc_arrow_table *table, void *reader) {
    stc_arrow_problem problem;
    for (int64_t number = 1, unreported = 0;; number++) {
        stc_arrow_row row;
        if (!table->module->next(reader, &row, &problem))
            return refusal(table, &problem, number);
        if (!row.size)
            return STC_OK;
        unreported += row.size;
        if (unreported >= WINDOW_BYTES) // so that the program may stop it
            STC_TRY(stc_report_reading(table->context, table->offset));
        unreported %= WINDOW_BYTES;
    }
}

// Decoding alone is many times faster than tokenizing. So once a file expands more than text does,
// a second reader runs ahead, and one that is past the limits is refused before that work.
static stc_status measure_if_unusual(stc_arrow_table *table) {
    if (table->is_measured || table->bytes / USUAL_EXPANSION <= table->offset)
        return STC_OK;
    table->is_measured = true;
    stc_arrow_input input = table->input;
    input.only_measures = true;
    stc_arrow_problem problem;
    void *reader = table->module->open(&input, &problem);
    if (!reader)
        return refusal(table, &problem, 1);
    stc_status status = read_to_end(table, reader);
    table->module->close(reader);
    return status;
}

// ---- Rows ----

static stc_status add_row(stc_arrow_table *table) {
    stc_record_place place = {path_of(table), .number = table->rows + 1};
    stc_arrow_problem problem;
    stc_arrow_row row;
    if (!table->module->next(table->reader, &row, &problem))
        return refusal(table, &problem, place.number);
    table->offset = row.offset;
    table->ended = !row.size;
    if (table->ended) {
        // A writer of shards leaves one with no rows where it had none to give it.
        STC_REQUIRE(table->rows || table->context->total_bytes > table->input.size,
                    "%s holds no records", place.path);
        return STC_OK;
    }
    stc_json_scan scan = {"the record", .limits = &stc_record_limits};
    stc_status status = stc_json_scan_bytes(&scan, row.json, row.size);
    if (status)
        return stc_locate_record_error(place, status);
    STC_TRY(stc_buffer_append(&table->window, row.json, row.size));
    STC_TRY(stc_buffer_append(&table->window, "", 1));
    table->rows++;
    table->bytes += row.size;
    return STC_OK;
}

stc_status stc_arrow_table_slide(stc_arrow_table *table) {
    STC_TRY(measure_if_unusual(table));
    table->window.size = table->used = 0;
    while (table->window.size < WINDOW_BYTES && !table->ended && !table->beyond)
        table->beyond = add_row(table);
    return STC_OK;
}

stc_status stc_arrow_table_next(stc_arrow_table *table, stc_raw_record *out_raw) {
    *out_raw = (stc_raw_record){0};
    if (table->given == table->rows)
        return stc_status_copy(table->beyond);
    const char *json = table->window.bytes + table->used;
    *out_raw = (stc_raw_record){json, (int64_t)strlen(json), .number = ++table->given,
                                .classes = table->classes};
    table->used += out_raw->size + 1;
    return STC_OK;
}

#include "io/data/files/file_kind.h"

#include "io/data/csv/header.h"
#include "io/data/files/compressed.h"
#include "io/data/formats/record.h"
#include "io/data/records/columns.h"
#include "io/data/records/parser.h"

#include <string.h>
#include <strings.h>

bool stc_file_is_code(const char *path) {
    // clang-format off
    static const char *const endings[] = {
        ".py", ".ipynb", ".sh", ".sbatch", ".slurm", ".r", ".c", ".h", ".cc", ".cpp", ".hpp", ".cu",
        ".cuh", ".rs", ".go", ".java", ".kt", ".scala", ".swift", ".js", ".jsx", ".ts", ".tsx", ".css",
        ".php", ".rb", ".lua", ".jl", ".hs", ".zig", ".sql", ".cmake", ".yaml", ".yml", ".toml",
        ".cfg", ".ini", "makefile", "dockerfile"};
    // clang-format on
    stc_file_name plain = stc_name_without_compression(path);
    const char *name = plain.text, *extension = strrchr(name, '.');
    for (int index = 0; index < STC_COUNT(endings); index++)
        if (strcasecmp(extension ? extension : name, endings[index]) == 0)
            return true;
    return false;
}

stc_file_kind stc_file_kind_by_name(const char *path) {
    static const struct {
        const char *extension;
        stc_file_kind kind;
    } kinds[] = {
        {".jsonl", STC_JSON_FILE},   {".ndjson", STC_JSON_FILE},   {".json", STC_JSON_FILE},
        {".csv", STC_TABLE_FILE},    {".tsv", STC_TABLE_FILE},     {".bin", STC_TOKEN_FILE},
        {".text", STC_TEXT_FILE},    {".parquet", STC_ARROW_FILE}, {".arrow", STC_ARROW_FILE},
        {".arrows", STC_ARROW_FILE}, {".feather", STC_ARROW_FILE},
    };
    stc_file_name plain = stc_name_without_compression(path);
    const char *extension = strrchr(plain.text, '.');
    for (int index = 0; extension && index < STC_COUNT(kinds); index++)
        if (strcasecmp(extension, kinds[index].extension) == 0)
            return kinds[index].kind;
    return stc_file_is_code(path) ? STC_TEXT_FILE : STC_UNKNOWN_FILE;
}

// One object of no format may be any JSON document, but several are records with other keys.
static stc_status look_for_json(stc_text *text, const stc_dataset_options *options,
                                bool *out_found) {
    stc_splitter splitter = {.cursor.text = text};
    stc_raw_record raw;
    STC_TRY(stc_splitter_next(&splitter, &raw));
    *out_found = splitter.cursor.scanned_ahead; // an object that outgrows the window
    if (!raw.size)
        return STC_OK;
    json_t *object = NULL;
    STC_TRY(stc_parse_record(raw, &object));
    *out_found = stc_keys_are_known(options, object, false) || stc_columns_mention(options, object);
    json_decref(object);
    if (*out_found)
        return STC_OK;
    STC_TRY(stc_splitter_next(&splitter, &raw));
    *out_found = raw.size > 0;
    return STC_OK;
}

// Spreadsheets save "Unicode text" as a .txt with tabs. "text, and more" is a line of text.
static stc_status look_for_table(const stc_text *text, const stc_dataset_options *options,
                                 bool *out_found) {
    stc_table_header header;
    stc_status status = stc_table_header_find(text, options, 1, &header);
    bool has_tabs = header.dialect.separator == '\t';
    *out_found = stc_csv_count_filled(header.names, 0) > 1 &&
                 (has_tabs || !memchr(text->bytes, ' ', (size_t)header.end));
    json_decref(header.names);
    return status;
}

stc_status stc_file_kind_by_start(stc_text *text, const stc_dataset_options *options,
                                  stc_file_kind *out_kind) {
    bool is_json = false, is_table = false;
    STC_TRY(stc_status_ignore(look_for_json(text, options, &is_json), STC_INVALID));
    if (!is_json)
        STC_TRY(look_for_table(text, options, &is_table));
    *out_kind = is_json ? STC_JSON_FILE : is_table ? STC_TABLE_FILE : STC_TEXT_FILE;
    return STC_OK;
}

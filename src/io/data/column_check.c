// The first record mostly has every column. So this looks at the start of each file, and reads them
// whole only for a column that is still missing then.
#include "io/data/column_check.h"

#include "io/data/corpus.h"
#include "io/data/formats/record.h"
#include "io/data/records/columns.h"

#include <stdio.h>
#include <string.h>

enum { FIRST_RECORDS = 100, MOST_LISTED = 64 };

typedef struct search {
    const stc_dataset_options *options;
    json_t *seen; // the set of columns that were asked for and found, and some of the others
    int64_t records_left;
} search;

// The name that a pair needs the data to have.
static const char *needed_by(const stc_column_pair *pair) {
    return *pair->column ? pair->column : pair->key;
}

static bool find_lacking(const search *s, stc_column_pair *out_pair) {
    for (const char *rest = s->options->columns; stc_columns_next(&rest, out_pair);)
        if (!stc_find_column(s->seen, needed_by(out_pair)))
            return true;
    return false;
}

static bool note_columns(stc_record *record, void *context) {
    search *s = context;
    json_t *object = record->members.object;
    bool failed = false;
    stc_column_pair pair;
    for (void *at = json_object_iter(object); at && json_object_size(s->seen) < MOST_LISTED;
         at = json_object_iter_next(object, at))
        failed |= json_object_set_nocheck(s->seen, json_object_iter_key(at), json_true()) != 0;
    for (const char *rest = s->options->columns; stc_columns_next(&rest, &pair);) {
        const char *column = stc_find_column(object, needed_by(&pair));
        failed |= column && json_object_set_nocheck(s->seen, column, json_true());
    }
    return stc_record_check(record, failed ? stc_out_of_memory() : STC_OK) &&
           find_lacking(s, &pair) && --s->records_left > 0;
}

static stc_status search_files(search *s, stc_names files, int64_t records) {
    stc_dataset_options options = *s->options;
    options.progress = NULL;
    options.tokenizer = NULL;
    options.held_out_path_count = 0;
    stc_column_pair pair;
    for (int index = 0; index < files.count && find_lacking(s, &pair); index++) {
        stc_corpus corpus = {0};
        stc_record_visitor visitor = {.visit = note_columns, .context = s, .sees_columns = true};
        s->records_left = records;
        stc_status status = stc_corpus_visit(&corpus, &files.items[index], 1, &options, &visitor);
        stc_corpus_close(&corpus);
        STC_TRY(status);
    }
    return STC_OK;
}

static bool is_ignored(const char *key, const char *const *ignored) {
    char quoted[STC_LONGEST_COLUMN + 3];
    snprintf(quoted, sizeof quoted, "\"%.60s\"", key);
    while (*ignored && strcmp(*ignored, quoted) != 0)
        ignored++;
    return *ignored;
}

static stc_status check(search *s, stc_names files, const char *const *ignored) {
    const stc_dataset_options *options = s->options;
    stc_column_pair pair;
    STC_TRY(search_files(s, files, FIRST_RECORDS));
    STC_TRY(search_files(s, files, INT64_MAX));
    STC_REQUIRE(json_object_size(s->seen),
                "%s is for records, but %s holds text or tokens; leave it out",
                stc_columns_name(options), files.items[0]);
    if (find_lacking(s, &pair))
        return stc_refuse_column(options, "no record has a", &pair, s->seen);
    for (const char *rest = options->columns; stc_columns_next(&rest, &pair);)
        if (!stc_key_is_usual(options, pair.key) && is_ignored(pair.key, ignored))
            return stc_refuse_key(options, &pair, s->seen);
    return STC_OK;
}

stc_status stc_check_columns_in_files(const stc_dataset_options *options, stc_names files,
                                      const char *const *ignored) {
    if (!options->columns || options->may_lack_columns)
        return STC_OK;
    search s = {.options = options, .seen = json_object()};
    stc_status status = s.seen ? check(&s, files, ignored) : stc_out_of_memory();
    json_decref(s.seen);
    return status;
}

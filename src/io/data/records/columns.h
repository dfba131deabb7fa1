// The `columns` of a data set's options, which give a record's columns the keys that formats read.
#ifndef STC_IO_DATA_RECORDS_COLUMNS_H
#define STC_IO_DATA_RECORDS_COLUMNS_H

#include <stagecoach/dataset.h>

#include <jansson.h>

enum { STC_MOST_COLUMNS = 64, STC_LONGEST_COLUMN = 255 };

// One KEY=COLUMN. The column is empty where the key is dropped.
typedef struct stc_column_pair {
    char key[STC_LONGEST_COLUMN + 1], column[STC_LONGEST_COLUMN + 1];
} stc_column_pair;

// What errors call the option.
const char *stc_columns_name(const stc_dataset_options *options);

// Refuses what is not a list of pairs. The other calls need options that it has taken.
STC_MUST_USE stc_status stc_columns_check(const stc_dataset_options *options);

// Reads the pair at `*rest`, which starts as the options' `columns`. False past the last.
bool stc_columns_next(const char **rest, stc_column_pair *out_pair);

// The object's spelling of a name, which may be in another case, or NULL.
const char *stc_find_column(json_t *object, const char *name);

// Whether the object has a column of either name in some pair.
bool stc_columns_mention(const stc_dataset_options *options, json_t *object);

// Gives the record as formats see it, which the caller releases. `object` stays as it is.
STC_MUST_USE stc_status stc_columns_apply(const stc_dataset_options *options, json_t *object,
                                          json_t **out_mapped);

// For a language model. If the pairs have given `mapped` a key of some format, this takes out the
// keys of any other that would be read in its place, and adds them to `ignored`.
STC_MUST_USE stc_status stc_columns_drop_other_formats(const stc_dataset_options *options,
                                                       json_t *object, json_t *mapped,
                                                       json_t *ignored);

// Whether a built-in format reads the key, or the options' format needs it.
bool stc_key_is_usual(const stc_dataset_options *options, const char *key);

// Each names the keys of `columns`, an object, as those that there are.
STC_MUST_USE stc_status stc_refuse_column(const stc_dataset_options *options, const char *who_lacks,
                                          const stc_column_pair *pair, json_t *columns);
STC_MUST_USE stc_status stc_refuse_key(const stc_dataset_options *options,
                                       const stc_column_pair *pair, json_t *columns);

// Takes the refusal of a record that fits no format, and tells of the pair that is to blame, if
// any.
STC_MUST_USE stc_status stc_blame_columns(stc_status refusal, const stc_dataset_options *options,
                                          json_t *object, json_t *mapped);

#endif

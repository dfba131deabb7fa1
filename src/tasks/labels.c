#include "tasks/labels.h"

#include <stagecoach/random.h>

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_LABELS = 2, MOST_SHOWN = 8 };

typedef struct label_key {
    char text[sizeof "label2id." + STC_LABEL_BYTES];
} label_key;

static label_key key_of_index(int index) {
    label_key key;
    snprintf(key.text, sizeof key.text, "id2label.%d", index);
    return key;
}

static label_key default_name(int index) {
    label_key name;
    snprintf(name.text, sizeof name.text, "LABEL_%d", index);
    return name;
}

// NULL past the last.
static const char *name_of(stc_config *config, int index) {
    return stc_config_string(config, key_of_index(index).text, NULL);
}

int stc_label_count(const stc_config *config) {
    int count = 0;
    while (stc_config_has(config, key_of_index(count).text))
        count++;
    return count;
}

bool stc_labels_are_scores(const stc_config *config) {
    return !stc_config_has(config, key_of_index(1).text);
}

uint64_t stc_labels_digest(stc_config *config) {
    uint64_t digest = 0;
    for (int index = 0; name_of(config, index); index++)
        digest = stc_random_derive_name(digest, name_of(config, index));
    return digest;
}

// ---- The config ----

// `names` may be NULL, or hold NULL, for the default names.
static stc_status write_labels(stc_config *config, const char *const *names, int count) {
    stc_config *by_index = NULL, *by_name = NULL;
    stc_status status = stc_config_parse("id2label", "{}", &by_index);
    if (!status)
        status = stc_config_parse("label2id", "{}", &by_name);
    for (int index = 0; index < count && !status; index++) {
        label_key fallback = default_name(index);
        const char *name = names && names[index] ? names[index] : fallback.text;
        char number[16];
        snprintf(number, sizeof number, "%d", index);
        stc_config_set_string(by_index, number, name);
        stc_config_set(by_name, name, number);
    }
    if (!status) {
        stc_config_set_object(config, "id2label", by_index);
        stc_config_set_object(config, "label2id", by_name);
    }
    stc_config_destroy(by_name);
    stc_config_destroy(by_index);
    return status;
}

// Many configs have a label2id that is stale, or none, and transformers goes by id2label.
static stc_status keep_labels(stc_config *config) {
    int count = stc_label_count(config);
    if (stc_config_key(config, "id2label", count) || count > STC_MOST_LABELS)
        stc_config_refuse(config, "id2label", "it must name the indices from 0 on, at most %d",
                          STC_MOST_LABELS);
    if (!count)
        return write_labels(
            config, NULL,
            (int)stc_config_size(config, "num_labels", DEFAULT_LABELS, STC_MOST_LABELS));
    const char **names = calloc((size_t)count, sizeof *names);
    if (!names)
        return stc_out_of_memory();
    for (int index = 0; index < count; index++)
        names[index] = name_of(config, index);
    stc_status status = write_labels(config, names, count);
    free((void *)names);
    return status;
}

static stc_status check_names(const stc_classify_options *options) {
    if (options->label_count > STC_MOST_LABELS)
        return stc_fail(STC_INVALID, "a classifier may have at most %d labels", STC_MOST_LABELS);
    for (int index = 0; index < options->label_count; index++) {
        const char *name = options->labels[index];
        if (!name || !*name || strlen(name) >= STC_LABEL_BYTES)
            return stc_fail(STC_INVALID, "the name of label %d must have 1 to %d bytes", index,
                            STC_LABEL_BYTES - 1);
        for (int earlier = 0; earlier < index; earlier++)
            if (strcmp(options->labels[earlier], name) == 0)
                return stc_fail(STC_INVALID, "the label \"%s\" is named twice", name);
    }
    return STC_OK;
}

static stc_status check_names_fit_head(stc_config *config, const stc_classify_options *options) {
    int count = stc_label_count(config);
    if (options->label_count != count)
        return stc_fail(
            STC_INVALID,
            "the model has a head for %d labels, which it keeps, and %d were named; for "
            "a new head, start from the model that it was made from",
            count, options->label_count);
    for (int index = 0; index < count; index++) {
        const char *own = name_of(config, index);
        if (strcmp(own, options->labels[index]) != 0 && strcmp(own, default_name(index).text) != 0)
            return stc_fail(STC_INVALID,
                            "the model's head has \"%s\" as its label %d, and not \"%s\"; name the "
                            "labels as it does, or not at all",
                            own, index, options->labels[index]);
    }
    return STC_OK;
}

static stc_status choose_labels(stc_config *config, bool has_head,
                                const stc_classify_options *options,
                                const stc_record_format *format) {
    STC_TRY(keep_labels(config));
    STC_TRY(stc_config_status(config));
    if (options->label_count > 0 && !(has_head && options->only_if_fresh)) {
        STC_TRY(check_names(options));
        STC_TRY(has_head ? check_names_fit_head(config, options) : STC_OK);
        return write_labels(config, options->labels, options->label_count);
    }
    if (has_head || options->data_count <= 0)
        return STC_OK;
    stc_label_names found;
    stc_status status = stc_survey_labels(options, format, &found);
    status = stc_status_wrap(status, "finding the labels for a fresh head");
    if (!status && found.count)
        status = write_labels(config, (const char *const *)found.names, found.count);
    stc_label_names_clear(&found);
    return status;
}

stc_status stc_configure_labels(stc_config *config, bool has_head,
                                const stc_classify_options *options,
                                const stc_record_format *format) {
    STC_TRY(choose_labels(config, has_head, options, format));
    const char *problem =
        stc_labels_are_scores(config) ? "regression" : "single_label_classification";
    if (has_head && strcmp(stc_config_string(config, "problem_type", problem), problem) != 0)
        stc_config_refuse(config, "problem_type",
                          "only one class or one score for each text is implemented");
    stc_config_set_string(config, "problem_type", problem);
    if (stc_config_has(config, "num_labels")) { // transformers would make id2label from it
        char count[16];
        snprintf(count, sizeof count, "%d", stc_label_count(config));
        stc_config_set(config, "num_labels", count);
    }
    return stc_config_status(config);
}

// ---- Records ----

stc_label stc_read_label(stc_record *record) {
    stc_key_kind kind = stc_record_kind_of(record, STC_LABEL_KEY);
    stc_label label = {.is_number = stc_record_has_number(record, STC_LABEL_KEY),
                       .is_boolean = kind == STC_KEY_BOOLEAN};
    if (label.is_number)
        label.number = stc_record_number(record, STC_LABEL_KEY) + 0.0; // never -0
    if (label.is_boolean)
        snprintf(label.text, sizeof label.text, "%s", label.number != 0 ? "true" : "false");
    else if (kind == STC_KEY_NUMBER)
        snprintf(label.text, sizeof label.text, "%.15g", label.number);
    if (label.text[0])
        return label;
    if (kind == STC_KEY_LIST)
        stc_record_refuse(record, "\"label\" is a list, but a text has one class or one score");
    int64_t size = 0;
    const char *text = stc_record_text(record, STC_LABEL_KEY, &size);
    for (; size && isspace((unsigned char)*text); size--)
        text++;
    while (size && isspace((unsigned char)text[size - 1]))
        size--;
    if (!size || size >= STC_LABEL_BYTES || memchr(text, 0, (size_t)size))
        stc_record_refuse(record, "\"label\" must be a number, or a name of 1 to %d bytes",
                          STC_LABEL_BYTES - 1);
    else
        memcpy(label.text, text, (size_t)size);
    return label;
}

const char *stc_file_class_name(const stc_record *record, const stc_label *label) {
    bool is_index = label->is_number && !label->is_boolean && label->number >= 0 &&
                    label->number < STC_MOST_LABELS && label->number == floor(label->number);
    return is_index ? stc_record_class_name(record, STC_LABEL_KEY, (int64_t)label->number) : NULL;
}

// NAN unless it is one.
static double number_in(const char *name) {
    char *end = NULL;
    double number = strtod(name, &end);
    return isfinite(number) && end != name && !*end ? number : NAN;
}

// Where a class has a number for its name, as with stars from 1 to 5, an index would be ambiguous.
static bool takes_index(stc_config *config, int index) {
    const char *name = name_of(config, index);
    return name && isnan(number_in(name)) && isnan(number_in(name_of(config, 0)));
}

static void refuse_label(stc_record *record, stc_config *config, const stc_label *label) {
    char shown[MOST_SHOWN * 48] = "";
    int count = stc_label_count(config);
    for (int index = 0; index < count && index < MOST_SHOWN; index++) {
        size_t length = strlen(shown);
        const char *name = name_of(config, index);
        snprintf(shown + length, sizeof shown - length, "%s\"%s\"", index ? ", " : "",
                 strlen(name) > 40 ? "..." : name);
    }
    const char *quote = label->is_number ? "" : "\"";
    char indices[48] = "";
    if (takes_index(config, 0))
        snprintf(indices, sizeof indices, ", or their indices from 0 to %d", count - 1);
    stc_record_refuse(record, "the model has no label %s%s%s; it has %s%s%s", quote, label->text,
                      quote, shown, count > MOST_SHOWN ? " and more" : "", indices);
}

// These give -1 if no class has it.
static int32_t class_named(stc_config *config, const char *name) {
    label_key key;
    snprintf(key.text, sizeof key.text, "label2id.%s", name);
    int32_t index = stc_config_token(config, key.text, 0);
    return index >= 0 && strcmp(name_of(config, index), name) == 0 ? index : -1; // a dot ends a key
}

static int32_t class_of_truth(stc_config *config, bool truth) {
    static const char *const names[][2] = {{"false", "true"}, {"False", "True"}, {"FALSE", "TRUE"},
                                           {"no", "yes"},     {"No", "Yes"},     {"NO", "YES"}};
    int32_t index = -1;
    for (int each = 0; each < STC_COUNT(names) && index < 0; each++)
        index = class_named(config, names[each][truth]);
    return index;
}

static int32_t class_of_number(stc_config *config, double number) {
    if (number >= 0 && number < STC_MOST_LABELS && number == floor(number) &&
        takes_index(config, (int)number))
        return (int32_t)number;
    for (int index = 0; name_of(config, index); index++)
        if (number_in(name_of(config, index)) == number)
            return index;
    return -1;
}

// A head may have the file's classes in another order, or under other names. With both, the index
// would be that of another class.
static int32_t class_of_file(stc_record *record, stc_config *config, int32_t index,
                             const char *name) {
    int32_t named = class_named(config, name);
    if (named >= 0)
        return named;
    const char *own = name_of(config, index), *other = NULL;
    for (int each = 0; own && (other = stc_record_class_name(record, STC_LABEL_KEY, each)); each++)
        if (strcmp(own, other) == 0)
            break;
    if (own && !other)
        return index;
    stc_label label = {0};
    snprintf(label.text, sizeof label.text, "%s", name);
    refuse_label(record, config, &label);
    return 0;
}

int32_t stc_read_class(stc_record *record, stc_config *config) {
    stc_label label = stc_read_label(record);
    const char *name = stc_file_class_name(record, &label);
    if (name)
        return class_of_file(record, config, (int32_t)label.number, name);
    int32_t index = label.is_boolean ? class_of_truth(config, label.number != 0)
                                     : class_named(config, label.text);
    if (index < 0 && label.is_number)
        index = class_of_number(config, label.number);
    if (index < 0)
        refuse_label(record, config, &label);
    return index < 0 ? 0 : index;
}

double stc_read_score(stc_record *record) {
    stc_label label = stc_read_label(record);
    if (!label.is_number || fabs(label.number) > FLT_MAX)
        stc_record_refuse(record,
                          "the model has no label \"%s\"; it gives a score, so a label must be a "
                          "number that fits in 32 bits",
                          label.text);
    return label.number;
}

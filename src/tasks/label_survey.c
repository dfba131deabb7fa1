// Which labels a fresh head needs for some data.
#include "tasks/labels.h"

#include <utf8proc.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct survey {
    stc_label_names *distinct; // sorted; they are no longer gathered once there are too many
    stc_label_names folded; // those that are names, without case, compatibility forms or a period
    stc_label_names stated, sorted_stated; // the classes that files name, used or not
    bool are_too_many;
    bool has_names, has_numbers, has_fractions;
    double most;
    stc_label negative; // the first
} survey;

void stc_label_names_clear(stc_label_names *labels) {
    for (int index = 0; index < labels->count; index++)
        free(labels->names[index]);
    free((void *)labels->names);
    *labels = (stc_label_names){0};
}

static stc_status add_distinct(survey *s, stc_label_names *list, const char *name) {
    int low = 0;
    for (int high = list->count; low < high;) {
        int middle = (low + high) / 2, order = strcmp(list->names[middle], name);
        if (order == 0)
            return STC_OK;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    s->are_too_many = list->count == STC_MOST_LABELS;
    if (s->are_too_many)
        return STC_OK;
    char *copy = strdup(name);
    if (!copy)
        return stc_out_of_memory();
    memmove((void *)(list->names + low + 1), (void *)(list->names + low),
            (size_t)(list->count++ - low) * sizeof *list->names);
    list->names[low] = copy;
    return STC_OK;
}

// As 3.5 in quotes, or as a spreadsheet writes it in much of the world.
static bool spells_a_fraction(const char *text) {
    static const char digits[] = "0123456789";
    text += *text == '-';
    const char *point = text + strspn(text, digits);
    return point > text && (*point == ',' || *point == '.') && point[1] &&
           !point[1 + strspn(point + 1, digits)];
}

// "good" and "Good." would be two classes, and are mostly a slip.
static void check_new_name(survey *s, stc_record *record, const char *name) {
    char *folded = (char *)utf8proc_NFKC_Casefold((const uint8_t *)name);
    if (!folded) {
        stc_record_check(record, stc_out_of_memory());
        return;
    }
    size_t length = strlen(folded);
    if (length && folded[length - 1] == '.')
        folded[length - 1] = '\0';
    int before = s->folded.count;
    if (stc_record_check(record, add_distinct(s, &s->folded, folded)) && s->folded.count == before)
        stc_record_refuse(record,
                          "the label \"%s\" is another spelling of an earlier one; make them "
                          "alike, or name the labels",
                          name);
    free(folded);
}

static int compare_names(const void *one, const void *other) {
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

static stc_status add_stated(survey *s, const char *name) {
    if (!*name || strlen(name) >= STC_LABEL_BYTES)
        return stc_fail(STC_INVALID,
                        "the file's name for a class must have 1 to %d bytes; name the labels",
                        STC_LABEL_BYTES - 1);
    STC_TRY(add_distinct(s, &s->sorted_stated, name));
    if (s->are_too_many)
        return stc_fail(STC_INVALID, "there are more than %d different labels", STC_MOST_LABELS);
    if (s->stated.count == s->sorted_stated.count)
        return STC_OK;
    char *copy = s->stated.names[s->stated.count++] = strdup(name);
    return copy ? STC_OK : stc_out_of_memory();
}

// They keep the file's order, so that an index means to the model what it means to the file.
static stc_status note_classes(survey *s, const stc_record *record, const char *used) {
    if (bsearch((const void *)&used, (const void *)s->sorted_stated.names,
                (size_t)s->sorted_stated.count, sizeof(char *), compare_names))
        return STC_OK;
    const char *name = NULL;
    for (int index = 0; (name = stc_record_class_name(record, STC_LABEL_KEY, index)); index++)
        STC_TRY(add_stated(s, name));
    return STC_OK;
}

static bool note_label(stc_record *record, void *context) {
    survey *s = context;
    stc_label label = stc_read_label(record);
    const char *stated = stc_file_class_name(record, &label);
    if (stated)
        return stc_record_check(record, note_classes(s, record, stated));
    s->has_names |= !label.is_number;
    s->has_numbers |= label.is_number;
    s->has_fractions |= label.number != floor(label.number);
    s->most = fmax(s->most, label.number);
    if (label.number < 0 && !s->negative.is_number)
        s->negative = label;
    if (!label.is_number && spells_a_fraction(label.text))
        stc_record_refuse(record,
                          "the label \"%s\" could be a name or a score; write a score with a "
                          "decimal point and no quotes, or name the labels",
                          label.text);
    if (s->has_names && s->has_numbers)
        stc_record_refuse(record,
                          "with the label \"%s\" there are both names and %s; correct the one "
                          "that is wrong, or name the labels",
                          label.text, s->has_fractions ? "scores" : "indices");
    int known = s->distinct->count;
    if (!s->are_too_many && !stc_record_check(record, add_distinct(s, s->distinct, label.text)))
        return false;
    if (!label.is_number && s->distinct->count > known)
        check_new_name(s, record, label.text);
    if (s->has_names && s->are_too_many)
        stc_record_refuse(record, "there are more than %d different labels", STC_MOST_LABELS);
    return true;
}

static stc_status check_names(const stc_label_names *labels) {
    if (labels->count > 1)
        return STC_OK;
    return stc_fail(
        STC_INVALID,
        "every record has the label \"%s\", and a classifier needs two; add records, or "
        "name the labels",
        labels->names[0]);
}

static stc_status check_indices(const survey *s) {
    if (!s->negative.is_number && s->most < STC_MOST_LABELS)
        return STC_OK;
    return stc_fail(
        STC_INVALID,
        "the labels are whole numbers, but %.15g is not an index from 0 to %d; name the "
        "labels, or for scores name one",
        s->negative.is_number ? s->negative.number : s->most, STC_MOST_LABELS - 1);
}

// Each name ends in a zero, and an empty one stands for the default.
static stc_status write_labels(const survey *s, FILE *out) {
    if (s->has_names)
        STC_TRY(check_names(s->distinct));
    else if (!s->has_fractions)
        STC_TRY(check_indices(s));
    int count = s->has_names       ? s->distinct->count
                : s->has_fractions ? 1
                                   : (int)fmax(s->most + 1, 2);
    for (int index = 0; index < count; index++)
        fprintf(out, "%s%c", s->has_names ? s->distinct->names[index] : "", '\0');
    return STC_OK;
}

static stc_status summarize(const stc_dataset_options *data_options, void *context, FILE *out) {
    const stc_classify_options *options = context;
    stc_label_names distinct = {0};
    survey s = {.distinct = &distinct};
    stc_label_names *lists[] = {&distinct, &s.folded, &s.stated, &s.sorted_stated};
    bool has_room = true;
    for (int index = 0; index < STC_COUNT(lists); index++) {
        lists[index]->names = (char **)calloc(STC_MOST_LABELS, sizeof(char *));
        has_room &= lists[index]->names != NULL;
    }
    stc_status status = has_room ? stc_dataset_visit(options->data, options->data_count,
                                                     data_options, note_label, &s)
                                 : stc_out_of_memory();
    if (s.stated.count) { // any other file's labels must then be among those
        s.distinct = &s.stated;
        s.has_names = true;
    }
    if (!status)
        status = write_labels(&s, out);
    for (int index = 0; index < STC_COUNT(lists); index++)
        stc_label_names_clear(lists[index]);
    return status;
}

static stc_status read_labels(const char *names, const char *end, stc_label_names *labels) {
    labels->names = (char **)calloc(STC_MOST_LABELS, sizeof(char *));
    if (!labels->names)
        return stc_out_of_memory();
    for (; names < end && labels->count < STC_MOST_LABELS; names += strlen(names) + 1) {
        char *copy = labels->names[labels->count++] = *names ? strdup(names) : NULL;
        if (*names && !copy)
            return stc_out_of_memory();
    }
    return STC_OK;
}

stc_status stc_survey_labels(const stc_classify_options *options, const stc_record_format *format,
                             stc_label_names *out_labels) {
    *out_labels = (stc_label_names){0};
    stc_classify_options asked = *options;
    asked.data_options.format = format;
    char *names = NULL;
    size_t size = 0;
    STC_TRY(stc_dataset_summarize(asked.data, asked.data_count, &asked.data_options, summarize,
                                  &asked, &names, &size));
    stc_status status = read_labels(names, names + size, out_labels);
    free(names);
    return status;
}

// A classifier's labels, which lie in its config as transformers' id2label and label2id.
#ifndef STC_TASKS_LABELS_H
#define STC_TASKS_LABELS_H

#include <stagecoach/classify.h>
#include <stagecoach/config.h>

#define STC_LABEL_KEY "label"

// Writes them into the config of a source, which may have a head. `format` is the task's.
STC_MUST_USE stc_status stc_configure_labels(stc_config *config, bool has_head,
                                             const stc_classify_options *options,
                                             const stc_record_format *format);

// The rest take a config that has been through that.
int stc_label_count(const stc_config *config);
bool stc_labels_are_scores(const stc_config *config);
uint64_t stc_labels_digest(stc_config *config);

// A record's label, as the index of a class or as a score. Any other refuses the record.
int32_t stc_read_class(stc_record *record, stc_config *config);
double stc_read_score(stc_record *record);

enum { STC_LABEL_BYTES = 128 };

// A label without the spaces around it. A table's cell keeps its spelling, even if it is a number.
typedef struct stc_label {
    char text[STC_LABEL_BYTES];
    bool is_number, is_boolean; // the second is also the first
    double number;
} stc_label;

stc_label stc_read_label(stc_record *record);

// The name that the record's file gives to its label, or NULL.
const char *stc_file_class_name(const stc_record *record, const stc_label *label);

// ---- label_survey.c ----

// Zero is an empty list. It owns the names.
typedef struct stc_label_names {
    char **names;
    int count;
} stc_label_names;

// The labels that a fresh head needs for the options' data. A NULL name stands for transformers'
// default. Clear them whether or not this succeeds.
STC_MUST_USE stc_status stc_survey_labels(const stc_classify_options *options,
                                          const stc_record_format *format,
                                          stc_label_names *out_labels);
void stc_label_names_clear(stc_label_names *labels);

#endif

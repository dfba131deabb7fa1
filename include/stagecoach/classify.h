// The task "classify": a class or a score for a text, or for a pair of texts. Its head is that of
// transformers' classes for sequence classification. One with a single output gives a score.
//
// A row is scored at one token: an encoder's first, or a decoder's last that is not padding. There
// STC_TARGETS has the class, or 0 for a score, and elsewhere STC_IGNORE. So rows may lie end to
// end. In STC_PREDICT it reads STC_LENGTHS, knows only the config's pad_token_id as padding, and
// gives f32[rows, labels].
#ifndef STAGECOACH_CLASSIFY_H
#define STAGECOACH_CLASSIFY_H

#include <stagecoach/dataset.h>

STC_BEGIN_DECLARATIONS

#define STC_SCORES "scores" // f32[rows, T]: the score at that token, and 0 elsewhere

enum { STC_MOST_LABELS = 1 << 16 };

// Its `task_options`. A source that has a head keeps it. Any other gets a fresh one: for `labels`,
// or else for the labels in `data`, or else for those of its config, which by default are two.
typedef struct stc_classify_options {
    // The classes' names, in the order of their indices, or one name for a score. They may also
    // name the outputs of a source's head that has only LABEL_0, LABEL_1 and so on.
    const char *const *labels;
    int label_count;
    bool only_if_fresh; // a source that has a head ignores them

    // Files of records, as for stc_dataset_open. Whole numbers are indices, any other number makes
    // the labels scores, and names are classes in sorted order.
    const char *const *data;
    int data_count;
    stc_dataset_options data_options;
} stc_classify_options;

STC_END_DECLARATIONS

#endif

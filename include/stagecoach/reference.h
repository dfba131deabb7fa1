// The scores of a reference model, which a task such as "dpo" compares the trained one with. The
// reference is the model that training starts from, so the trainer itself scores the rows before
// its first step, and no second copy of the weights is needed.
//
// The data's format has the computed tensor STC_REFERENCE_SCORES, and in STC_PREDICT the model
// gives one score for each row, as f32[rows]. Padding must add nothing to a score.
#ifndef STAGECOACH_REFERENCE_H
#define STAGECOACH_REFERENCE_H

#include <stagecoach/dataset.h>
#include <stagecoach/requests.h>
#include <stagecoach/trainer.h>

STC_BEGIN_DECLARATIONS

#define STC_REFERENCE_SCORES "reference_scores"

// The scores of one data set's rows, as far as they are known. It and the data set each take 4
// bytes for a row. A batch that has a row with no score is refused.
typedef struct stc_reference stc_reference;

// Whether a format, which may be NULL, has that tensor.
bool stc_needs_reference(const stc_record_format *format);

// It starts with no scores. The data set must outlive it, and keeps the scores that it was given.
STC_MUST_USE stc_status stc_reference_create(stc_dataset *dataset, stc_reference **out_reference);
void stc_reference_destroy(stc_reference *reference);

typedef struct stc_scoring {
    // With those of training, a row is scored in the very micro-batch that first trains on it.
    int64_t batch_rows;

    int64_t batches;  // that training will take from place 0 on; as many as have every row
    stc_group *world; // the trainer's

    // Either interrupts it between two batches, on all ranks at once. The deadline lets each call
    // score at least one.
    stc_requests *requests;
    double deadline; // on stc_clock_seconds; 0 for none

    // Hears of each batch that has been scored, and of how many there are to score.
    void (*progress)(void *context, int64_t done, int64_t total);
    void *context;
} stc_scoring;

// How many of those batches have a row with no score yet.
int64_t stc_reference_missing(const stc_reference *reference, const stc_scoring *scoring);

// Compiles for scoring batches of these shapes, so that its memory is in the plan. The trainer may
// be only planned.
STC_MUST_USE stc_status stc_reference_prepare(stc_trainer *trainer, stc_batch example);

// Scores what is missing, and gives it to the data set. A trainer that is past its first step is
// refused, since its weights are no longer the reference's, and a score that is not finite fails
// with STC_NOT_FINITE. In a world every rank makes the call, and gets the same outcome.
STC_MUST_USE stc_status stc_reference_score(stc_reference *reference, stc_trainer *trainer,
                                            const stc_scoring *scoring, bool *out_interrupted);

// Writes the scores with the data's fingerprint, as for stc_save_options.attach. Another thread may
// use the data set meanwhile.
STC_MUST_USE stc_status stc_reference_write(const stc_reference *reference, const char *path);

// Takes the scores of such a file, and gives them to the data set. It takes none if the file is
// missing or was written for other data.
STC_MUST_USE stc_status stc_reference_read(stc_reference *reference, const char *path);

STC_END_DECLARATIONS

#endif

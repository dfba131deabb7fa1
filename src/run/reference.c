// Each row is scored in the batch that first has it. The first step thus computes the
// same bits again, whatever kernels the shapes choose, and a longer run only adds scores.
#include <stagecoach/reference.h>

#include "base/file.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "run/requests.h"
#include "train/loop_calls.h"

#include <stagecoach/consensus.h>
#include <stagecoach/machine.h>

#include <inttypes.h>
#include <math.h>
#include <string.h>

// A file has this, and then the scores.
typedef struct header {
    char magic[8];
    int64_t rows;
    uint64_t fingerprint;
} header;

struct stc_reference {
    stc_dataset *dataset;
    header header;
    float *scores; // by the rows' numbers; NaN where there is none yet
};

bool stc_needs_reference(const stc_record_format *format) {
    for (int i = 0; format && i < STC_MOST_RECORD_TENSORS && format->tensors[i].name; i++)
        if (format->tensors[i].is_computed &&
            strcmp(format->tensors[i].name, STC_REFERENCE_SCORES) == 0)
            return true;
    return false;
}

static void forget_scores(stc_reference *reference) {
    for (int64_t row = 0; row < reference->header.rows; row++)
        reference->scores[row] = NAN;
}

static stc_status give_to_dataset(const stc_reference *reference) {
    return stc_dataset_set_computed(reference->dataset, STC_REFERENCE_SCORES, 0,
                                    reference->header.rows, reference->scores);
}

static stc_status start(stc_reference *reference, stc_dataset *dataset) {
    *reference =
        (stc_reference){dataset, .header = {"scores1", .rows = stc_dataset_describe(dataset).rows}};
    reference->scores = stc_allocate(reference->header.rows, sizeof(float));
    if (!reference->scores)
        return stc_out_of_memory();
    forget_scores(reference);
    STC_TRY(give_to_dataset(reference));
    return stc_dataset_fingerprint(dataset, &reference->header.fingerprint);
}

stc_status stc_reference_create(stc_dataset *dataset, stc_reference **out_reference) {
    stc_reference *reference = stc_allocate(1, sizeof *reference);
    stc_status status = reference ? start(reference, dataset) : stc_out_of_memory();
    if (status)
        stc_reference_destroy(reference);
    *out_reference = status ? NULL : reference;
    return status;
}

void stc_reference_destroy(stc_reference *reference) {
    if (reference)
        stc_free(reference->scores);
    stc_free(reference);
}

// ---- Scoring ----

static int64_t count_batches(const stc_reference *reference, const stc_scoring *scoring) {
    int64_t places = stc_dataset_describe(reference->dataset).places_for_all_rows;
    int64_t all = scoring->batch_rows > 0 ? stc_divide_up(places, scoring->batch_rows) : 0;
    return scoring->batches > 0 ? stc_min(scoring->batches, all) : all;
}

static float *score_at(const stc_reference *reference, int64_t place) {
    return &reference->scores[stc_dataset_row_number(reference->dataset, place)];
}

static bool lacks_scores(const stc_reference *reference, int64_t first, int64_t batch_rows) {
    for (int64_t row = 0; row < batch_rows; row++)
        if (!stc_dataset_is_repeat(reference->dataset, first + row) &&
            isnan(*score_at(reference, first + row)))
            return true;
    return false;
}

int64_t stc_reference_missing(const stc_reference *reference, const stc_scoring *scoring) {
    int64_t missing = 0;
    for (int64_t batch = 0; batch < count_batches(reference, scoring); batch++)
        missing += lacks_scores(reference, batch * scoring->batch_rows, scoring->batch_rows);
    return missing;
}

stc_status stc_reference_prepare(stc_trainer *trainer, stc_batch example) {
    stc_shorten_predictions(trainer, true);
    stc_status status = stc_trainer_prepare(trainer, STC_PREDICT, example);
    stc_shorten_predictions(trainer, false);
    return stc_status_wrap(status, "scoring with the reference");
}

// The data set gives no row that lacks a score, though a prediction reads none.
static stc_status give_zeros_to_dataset(const stc_reference *reference) {
    static const float zeros[1024];
    int64_t rows = reference->header.rows;
    for (int64_t first = 0; first < rows; first += STC_COUNT(zeros))
        STC_TRY(stc_dataset_set_computed(reference->dataset, STC_REFERENCE_SCORES, first,
                                         stc_min(STC_COUNT(zeros), rows - first), zeros));
    return STC_OK;
}

static stc_status score_batch(stc_reference *reference, stc_trainer *trainer, stc_group *world,
                              int64_t first, const stc_tensor *predicted) {
    int64_t rows = predicted->type.shape[0];
    stc_batch batch;
    STC_TRY(stc_group_settle(world, stc_trainer_load_batch(trainer, STC_PREDICT, reference->dataset,
                                                           first, rows, &batch)));
    STC_TRY(stc_trainer_predict(trainer, batch, predicted, 1));
    for (int64_t row = 0; row < rows; row++) {
        if (stc_dataset_is_repeat(reference->dataset, first + row))
            continue;
        float score = ((const float *)predicted->data)[row],
              *kept = score_at(reference, first + row);
        if (!isfinite(score))
            return stc_fail(STC_NOT_FINITE, "the score of row %" PRId64 " is %s",
                            stc_dataset_row_number(reference->dataset, first + row),
                            isnan(score) ? "NaN" : "infinite");
        if (isnan(*kept))
            *kept = score;
    }
    return STC_OK;
}

static stc_status score_batches(stc_reference *reference, stc_trainer *trainer,
                                const stc_scoring *scoring, const stc_tensor *predicted,
                                bool *out_interrupted) {
    int64_t total = stc_reference_missing(reference, scoring), rows = scoring->batch_rows;
    for (int64_t first = 0, done = 0; done < total; first += rows) {
        if (!lacks_scores(reference, first, rows))
            continue;
        bool is_late = done && scoring->deadline != 0 && stc_clock_seconds() > scoring->deadline;
        stc_next_action next = is_late ? STC_NEXT_STOP : STC_NEXT_CONTINUE;
        STC_TRY(stc_share_next_action(scoring->world, scoring->requests, &next));
        *out_interrupted = next == STC_NEXT_STOP;
        if (*out_interrupted)
            return STC_OK;
        STC_TRY(score_batch(reference, trainer, scoring->world, first, predicted));
        done++;
        if (scoring->progress)
            scoring->progress(scoring->context, done, total);
    }
    return STC_OK;
}

stc_status stc_reference_score(stc_reference *reference, stc_trainer *trainer,
                               const stc_scoring *scoring, bool *out_interrupted) {
    *out_interrupted = false;
    STC_REQUIRE(scoring->batch_rows > 0, "scoring needs at least 1 in .batch_rows");
    if (!stc_reference_missing(reference, scoring))
        return STC_OK;
    STC_REQUIRE(stc_trainer_next_step(trainer) == 1,
                "some rows lack the reference's scores, but this trainer has the weights of step "
                "%" PRId64 "; score them with one that has the starting weights",
                stc_trainer_next_step(trainer) - 1);

    stc_tensor predicted = {STC_TYPE(STC_F32, scoring->batch_rows),
                            stc_allocate(scoring->batch_rows, sizeof(float))};
    stc_status status = stc_group_settle(
        scoring->world, predicted.data ? give_zeros_to_dataset(reference) : stc_out_of_memory());
    stc_shorten_predictions(trainer, true);
    if (!status && predicted.data)
        status = score_batches(reference, trainer, scoring, &predicted, out_interrupted);
    stc_shorten_predictions(trainer, false);
    stc_free(predicted.data);
    stc_keep_first(&status, give_to_dataset(reference));
    return stc_status_wrap(stc_group_settle(scoring->world, status), "scoring with the reference");
}

// ---- Files ----

static int64_t score_bytes(const stc_reference *reference) {
    return reference->header.rows * (int64_t)sizeof(float);
}

stc_status stc_reference_write(const stc_reference *reference, const char *path) {
    stc_writer *writer = NULL;
    STC_TRY(stc_writer_create(path, &writer));
    stc_writer_write(writer, &reference->header, sizeof(header));
    stc_writer_write(writer, reference->scores, (size_t)score_bytes(reference));
    return stc_writer_finish(writer);
}

static stc_status read_scores(stc_reference *reference, const stc_reader *file) {
    header found;
    if (file->size != (int64_t)sizeof found + score_bytes(reference))
        return STC_OK;
    STC_TRY(stc_reader_read(file, 0, sizeof found, &found));
    if (memcmp(&found, &reference->header, sizeof found) != 0)
        return STC_OK;
    stc_status status =
        stc_reader_read(file, sizeof found, score_bytes(reference), reference->scores);
    if (!status)
        status = give_to_dataset(reference);
    if (status)
        forget_scores(reference);
    return status;
}

stc_status stc_reference_read(stc_reference *reference, const char *path) {
    if (stc_path_look(path) == STC_PATH_MISSING)
        return STC_OK;
    stc_reader file = {0};
    STC_TRY(stc_reader_open(path, &file));
    stc_status status = read_scores(reference, &file);
    stc_reader_close(&file);
    return stc_status_wrap(status, "%s", path);
}

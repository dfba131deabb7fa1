#include "cli/run/score.h"

#include "cli/distributed.h"
#include "cli/failure.h"
#include "cli/output/progress.h"

#include <stagecoach/state.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

int64_t score_batch_rows(const stc_dataset *dataset, int64_t batch_rows, int64_t first) {
    int64_t left = stc_dataset_describe(dataset).rows - first;
    return left < batch_rows ? left : batch_rows;
}

static int64_t batch_count(const stc_dataset *dataset, int64_t batch_rows) {
    return (stc_dataset_describe(dataset).rows + batch_rows - 1) / batch_rows;
}

stc_status score_prepare(stc_trainer *trainer, stc_dataset *dataset, int64_t batch_rows) {
    int64_t last = (batch_count(dataset, batch_rows) - 1) * batch_rows;
    int64_t first_rows = score_batch_rows(dataset, batch_rows, 0);
    int64_t last_rows = score_batch_rows(dataset, batch_rows, last);
    STC_TRY(stc_trainer_prepare(trainer, STC_EVALUATE, stc_dataset_example(dataset, first_rows)));
    return stc_trainer_prepare(trainer, STC_EVALUATE, stc_dataset_example(dataset, last_rows));
}

stc_status score_prepare_if_it_fits(stc_trainer *trainer, stc_dataset *dataset, int64_t batch_rows,
                                    bool *out_fits) {
    stc_status status =
        stc_trainer_prepare(trainer, STC_EVALUATE, stc_dataset_example(dataset, batch_rows));
    *out_fits = !status;
    if (!status || stc_status_code(status) != STC_INVALID)
        return status;
    stc_status_free(status);
    return STC_OK;
}

stc_status score_dataset(const engine *e, stc_dataset *dataset, int64_t batch_rows,
                         bool show_progress, score *out_score) {
    *out_score = (score){0};
    progress shown = progress_start("batch", 0, batch_count(dataset, batch_rows));
    double sum = 0;
    int64_t tokens = 0;
    for (int64_t index = 0; index < shown.total; index++) {
        bool is_late = e->stop_at != 0 && stc_clock_seconds() > e->stop_at;
        team_wish wish = is_late ? WISH_TO_STOP : WISH_TO_GO_ON;
        STC_TRY(team_decide(e->world, &wish));
        if (wish == WISH_TO_STOP)
            return STC_OK;
        stc_batch batch;
        stc_result result;
        int64_t first = index * batch_rows;
        int64_t rows = score_batch_rows(dataset, batch_rows, first);
        STC_TRY(stc_dataset_batch(dataset, first, rows, &batch));
        STC_TRY(stc_trainer_evaluate(e->trainer, batch, &result));
        if (!isfinite(result.loss))
            return stc_fail(STC_NOT_FINITE,
                            "the loss of batch %" PRId64
                            " is not finite; the weights have diverged",
                            index + 1);
        sum += result.terms[0].sum;
        tokens += result.terms[0].count;
        if (show_progress)
            progress_advance(&shown, tokens ? sum / (double)tokens : 0, result.terms[0].count);
    }
    if (!tokens)
        return stc_fail(STC_INVALID, "no token was scored, since all are special ones");
    *out_score = (score){sum / (double)tokens, tokens};
    return STC_OK;
}

// ---- Narrowed weights ----

enum { SLICE_ELEMENTS = 1 << 20 };

static stc_status round_parameter(stc_trainer *trainer, stc_parameter parameter, stc_dtype dtype,
                                  float *slice) {
    const stc_parameter_info *info = stc_model_parameter(stc_trainer_model(trainer), parameter);
    if (info->type.dtype != STC_F32 || info->options.transient)
        return STC_OK;
    stc_tensor narrow = {STC_SCALAR(dtype), &(float){0}};
    int64_t elements = stc_type_elements(info->type);
    for (int64_t first = 0; first < elements; first += SLICE_ELEMENTS) {
        int64_t count = elements - first < SLICE_ELEMENTS ? elements - first : SLICE_ELEMENTS;
        STC_TRY(stc_trainer_read(trainer, STC_WEIGHTS, parameter, first, count, slice));
        for (int64_t index = 0; index < count; index++) {
            stc_tensor_set(&narrow, 0, slice[index]);
            slice[index] = (float)stc_tensor_get(&narrow, 0);
        }
        STC_TRY(stc_trainer_write(trainer, STC_WEIGHTS, parameter, first, count, slice));
    }
    return STC_OK;
}

stc_status score_round_weights(const engine *e, stc_dtype dtype) {
    const stc_model *model = stc_trainer_model(e->trainer);
    float *slice = malloc(SLICE_ELEMENTS * sizeof *slice);
    stc_status status = ranks_share_status(e->world, slice ? STC_OK : failure_no_memory());
    for (stc_parameter each = {1}; slice && !status && stc_model_parameter(model, each); each.id++)
        status = round_parameter(e->trainer, each, dtype, slice);
    free(slice);
    return status;
}

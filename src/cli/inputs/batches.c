#include "cli/inputs/batches.h"

#include "cli/signals.h"

static int64_t rows_of(const batches *of, int64_t number) {
    int64_t left = stc_dataset_describe(of->dataset).rows - (number - 1) * of->rows;
    return left < of->rows ? left : of->rows;
}

static stc_status get_batch(void *context, int64_t number, stc_batch *out_batch) {
    const batches *of = context;
    return stc_trainer_load_batch(of->trainer, STC_EVALUATE, of->dataset, (number - 1) * of->rows,
                                  rows_of(of, number), out_batch);
}

static stc_batch get_example(void *context, int64_t number) {
    const batches *of = context;
    return stc_dataset_example(of->dataset, rows_of(of, number));
}

stc_evaluation batches_as_evaluation(batches *of, stc_trainer *trainer, stc_group *world) {
    of->trainer = trainer;
    stc_evaluation evaluation = {.world = world, .requests = signals_requests()};
    if (of->dataset) {
        evaluation.data = (stc_batch_source){get_batch, of, get_example};
        evaluation.batches = (stc_dataset_describe(of->dataset).rows + of->rows - 1) / of->rows;
    }
    return evaluation;
}

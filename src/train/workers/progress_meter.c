#include "train/workers/progress_meter.h"

#include "train/workers/worker.h"

struct stc_progress_meter {
    stc_progress_listener listener;
    const stc_invocation *pass;
    stc_micro_batch_range range;
    uint64_t work_before; // of all earlier passes
    uint64_t work;        // of this one; 0 until the first report
};

static uint64_t work_so_far(const stc_worker_threads *workers) {
    uint64_t work = 0;
    for (int index = 0; index < workers->started; index++)
        work += atomic_load(&workers->members[index].executor.layer_work);
    return work;
}

static void tell(const stc_progress_meter *meter, double share_of_pass) {
    stc_progress progress = meter->listener.of;
    progress.done = (double)meter->range.first + share_of_pass * (double)meter->range.count;
    meter->listener.hear(meter->listener.context, &progress);
}

void stc_progress_meter_report(const stc_worker_threads *workers) {
    stc_progress_meter *meter = workers->meter;
    if (!meter)
        return;
    if (!meter->work)
        for (int index = 0; index < workers->started; index++)
            meter->work += stc_executor_layer_work(&workers->members[index].executor, meter->pass);
    uint64_t done = work_so_far(workers) - meter->work_before;
    tell(meter, meter->work ? (double)done / (double)meter->work : 0);
}

stc_status stc_invoke_with_progress(stc_worker_threads *workers, const stc_invocation *pass,
                                    stc_progress_listener listener, stc_micro_batch_range range,
                                    int64_t micro_batches) {
    if (!listener.hear)
        return stc_worker_threads_invoke(workers, pass);
    listener.of.micro_batches = micro_batches;
    stc_progress_meter meter = {listener, pass, range, .work_before = work_so_far(workers)};
    workers->meter = &meter;
    stc_status status = stc_worker_threads_invoke(workers, pass);
    workers->meter = NULL;
    if (!status && (listener.of.evaluating || range.first + range.count < micro_batches))
        tell(&meter, 1);
    return status;
}

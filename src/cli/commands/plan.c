#include "cli/inputs/batches.h"
#include "cli/inputs/data.h"
#include "cli/inputs/mixing.h"
#include "cli/inputs/reference.h"
#include "cli/inputs/remedies.h"
#include "cli/inputs/shapes.h"
#include "cli/options/layout.h"
#include "cli/options/micro_batch.h"
#include "cli/output/console.h"
#include "cli/output/results.h"
#include "cli/report/plan_output.h"

#include <math.h>

// Each is NULL unless it was read.
typedef struct datasets {
    stc_dataset *training;
    stc_dataset *held_out;
} datasets;

static void close_datasets(datasets *data) {
    stc_dataset_close(data->training);
    stc_dataset_close(data->held_out);
    *data = (datasets){0};
}

static stc_status check_cluster(const settings *s) {
    if (!s->gpu && (s->gpus || s->nodes || s->gpu_memory || s->link || s->network))
        return stc_fail(STC_INVALID, "a cluster needs a kind of GPU; add one, as --gpu h100-80gb");
    if (s->gpu && GIVEN(s, device))
        return stc_fail(STC_INVALID, "--gpu describes a device and --device names one; give one");
    return STC_OK;
}

// The data is read only to know the lengths of its records, and not at all without `out_data`.
static stc_status open_model(engine *e, settings *s, datasets *out_data) {
    bool reads_data = out_data != NULL;
    e->has_no_text = !reads_data;
    STC_TRY(engine_open(e, s, (stc_language_model_options){.without_weights = true}));
    if (!reads_data) {
        int64_t most = e->language_model.positions;
        if (!s->seq_len)
            s->seq_len = most < STC_STREAM_ROW_LENGTH ? most : STC_STREAM_ROW_LENGTH;
        return STC_OK;
    }
    STC_TRY(data_check_paths(e, s));
    STC_TRY(data_open_given(e, s, &out_data->training, &(uint64_t){0}));
    if (settings_hold_out(s))
        STC_TRY(data_open_held_out(e, s, out_data->training, &out_data->held_out, &(uint64_t){0}));
    data_adopt(e, s, out_data->training);
    data_adopt_held_out(e, out_data->held_out);
    if (s->trace && !s->steps) { // a trace ends with the run
        double steps = data_rows_of_epochs(s, out_data->training) / (double)s->batch_size;
        s->steps = (int64_t)fmin(ceil(steps), 1e12);
    }
    return STC_OK;
}

// With --seq-len there is a plan without the data, which may well be on another machine.
static stc_status open_inputs(engine *e, settings *s, datasets *out_data) {
    settings asked = *s;
    stc_status refusal = open_model(e, s, s->data.count ? out_data : NULL);
    if (stc_status_code(refusal) != STC_INVALID || !asked.data.count || !asked.seq_len)
        return refusal;
    close_datasets(out_data);
    engine_close(e);
    asked.task = s->task;
    *s = asked;
    s->data.count = 0; // a fresh head would look there for its labels
    stc_status status = open_model(e, s, NULL);
    s->data = asked.data;
    if (!status)
        console_warn(
            "%s. So this plan is for rows that are all full, and records may need more memory",
            stc_status_message(refusal));
    stc_status_free(refusal);
    return status;
}

// Held-out data that was not read is taken to have the shapes of the training data.
static stc_status plan_evaluation(engine *e, const settings *s, stc_dataset *held_out,
                                  stc_batch example) {
    if (!held_out)
        return stc_status_wrap(stc_trainer_prepare(e->trainer, STC_EVALUATE, example), "%s",
                               data_held_out_flag(s));
    batches all = {.dataset = held_out, .rows = s->batch_size};
    stc_evaluation evaluation = batches_as_evaluation(&all, e->trainer, NULL);
    return remedies_add_for_held_out(stc_evaluation_prepare(e->trainer, &evaluation), e, s,
                                     held_out);
}

// `train` starts a process for each of this machine's GPUs, so those are a cluster too.
static stc_status plan(engine *e, settings *s, datasets data) {
    int64_t gpus = s->gpu ? s->gpus : s->device.count;
    stc_cluster cluster = {.gpu = s->gpu,
                           .gpus = gpus ? (int)gpus : 1,
                           .nodes = s->nodes ? (int)s->nodes : 1,
                           .memory_bytes = s->gpu_memory,
                           .link_bandwidth = (double)s->link,
                           .network_bandwidth = (double)s->network};
    int64_t ranks = (int64_t)cluster.gpus * cluster.nodes;
    if (s->gpu)
        s->device.kind = STC_CUDA;
    STC_TRY(layout_check(s, e->language_model.model, ranks > 1 ? (int)ranks : 0));
    batch_shapes tensors;
    engine_task task = {STC_TRAIN, data.training, s->device.kind == STC_CUDA ? &cluster : NULL,
                        .is_plan = true};
    stc_batch example = shapes_example(e, s, s->batch_size, &tensors);
    STC_TRY(remedies_add(engine_plan(e, s, example, task.cluster), e, s, task));
    STC_TRY(references_prepare(e, s, data.held_out));
    if (settings_hold_out(s))
        STC_TRY(plan_evaluation(e, s, data.held_out, example));
    micro_batch_warn_if_too_few(s, engine_workload(e), stc_trainer_layout(e->trainer));
    return STC_OK;
}

static stc_status run(settings *s, stc_group *world) {
    (void)world;
    engine e = {0};
    datasets data = {0};
    stc_status status = check_cluster(s);
    if (!status)
        status = mixing_check(s);
    if (!status)
        status = open_inputs(&e, s, &data);
    if (!status)
        status = plan(&e, s, data);
    if (!status && s->json)
        status = result_print(plan_output_as_json(&e, s, data.training));
    else if (!status)
        plan_output_print(&e, s, data.training);
    close_datasets(&data);
    engine_close(&e);
    return status;
}

const command plan_command = {
    .name = "plan",
    .mask = FOR_TRAIN | FOR_PLAN,
    .summary = "show the layout, memory and step time that train would have",
    .usage = "[OPTION]...",
    .examples = "  stagecoach plan --model small --pp 2\n"
                "  stagecoach plan --model small --pp 2 --balance profile --json\n"
                "  stagecoach plan --model config.json --gpu h100-80gb --gpus 8 --nodes 4\n",
    .solitary = true,
    .run = run,
};

#include "cli/report/summary.h"

#include "cli/inputs/adapter.h"
#include "cli/inputs/mixing.h"
#include "cli/inputs/optimizer.h"
#include "cli/inputs/shapes.h"
#include "cli/options/device.h"
#include "cli/options/layout.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/escape.h"
#include "cli/output/paths.h"
#include "cli/output/progress.h"
#include "cli/output/results.h"
#include "cli/output/string_buffer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static stc_short_text format_balance(stc_layout layout) {
    stc_short_text list = {""};
    for (int stage = 0; stage < layout.stages; stage++) {
        size_t length = strlen(list.text);
        snprintf(list.text + length, sizeof list.text - length, "%s%d", stage ? "," : "",
                 layout.layers_per_stage[stage]);
    }
    return list;
}

static stc_status print_trainer(FILE *out, const void *subject) {
    const engine *e = subject;
    return stc_trainer_print_summary(e->trainer, e->world, out);
}

json_t *summary_of_trainer(const engine *e) {
    string_buffer printed;
    if (string_buffer_print(print_trainer, e, &printed))
        results_exit_for_no_memory();
    json_t *summary = json_loadb(printed.text, printed.size, 0, NULL);
    free(printed.text);
    if (!summary)
        results_exit_for_no_memory();
    return summary;
}

static const char *name_a_rank(const engine *e) {
    json_t *summary = summary_of_trainer(e);
    const char *transport =
        json_string_value(json_object_get(json_object_get(summary, "layout"), "transport"));
    const char *name = strcmp(transport, "nccl") == 0  ? "NCCL rank"
                       : strcmp(transport, "mpi") == 0 ? "MPI rank"
                                                       : "rank";
    json_decref(summary);
    return name;
}

sentence summary_format_kernels(const engine *e) {
    const char *reason = stc_trainer_layout(e->trainer).attention_reason;
    json_t *summary = summary_of_trainer(e);
    int64_t graphs = json_integer_value(json_object_get(summary, "graphs"));
    json_decref(summary);
    sentence out;
    snprintf(out.text, sizeof out.text, "%s a rank, attention on %s%s",
             stc_format_amount(graphs, "CUDA graph").text, reason ? "our own kernels: " : "cuDNN",
             reason ? reason : "");
    return out;
}

sentence summary_format_micro_batch(const engine *e, const settings *s) {
    bool balanced = stc_trainer_layout(e->trainer).balanced_micro_batches;
    sentence out;
    snprintf(out.text, sizeof out.text, "%s in a micro-batch%s",
             stc_format_amount(s->micro_batch_size, "row").text,
             balanced ? " on average, balanced by cost" : "");
    return out;
}

void summary_announce(const engine *e, const settings *s, const stc_dataset *data,
                      int64_t run_rows) {
    const stc_language_model *model = &e->language_model;
    stc_layout layout = stc_trainer_layout(e->trainer);
    int64_t most_bytes = 0;
    for (int rank = 0; rank < layout_rank_count(layout); rank++) {
        int64_t bytes = stc_trainer_memory(e->trainer, rank).planned_bytes;
        most_bytes = bytes > most_bytes ? bytes : most_bytes;
    }
    console_note("model   %s: %s, %s in %s, %s weights", s->model, model->family,
                 stc_format_amount(model->parameter_elements, "parameter").text,
                 stc_format_amount(stc_model_layer_count(model->model), "layer").text,
                 e->resumed.step      ? "resumed"
                 : engine_is_fresh(e) ? "fresh"
                                      : "loaded");
    console_note("task    %s", task_describe(model).text);
    if (model->frozen_elements)
        console_note("frozen  %s%s", stc_format_amount(model->frozen_elements, "parameter").text,
                     adapter_format_storage(model).text);
    if (model->lora_rank)
        console_note("lora    %s", adapter_format(model).text);
    optimizer_announce(model, s);
    stc_dataset_facts facts = stc_dataset_describe(data);
    console_note("data    %s of %s%s; %s of %s", stc_format_amount(facts.rows, "row").text,
                 facts.records ? "up to " : "",
                 stc_format_amount(shapes_sum(shapes_widths(e, s)), "token").text,
                 stc_format_amount(s->steps, "step").text,
                 stc_format_amount(s->batch_size, "row").text);
    mixing_announce_split(s, data);
    for (int index = 0; index < facts.component_count; index++)
        console_note("source  %s: %s", facts.components[index].path,
                     mixing_format_share(facts.components[index], (double)run_rows).text);
    console_note("layout  %s of %s, layers %s, %s, recompute %s, %s a rank",
                 stc_format_amount(layout_rank_count(layout), name_a_rank(e)).text,
                 stc_format_amount(layout.threads, "thread").text, format_balance(layout).text,
                 layout.scheduler->name, stc_recompute_name(layout.recompute),
                 stc_format_bytes(most_bytes).text);
    if (settings_tp_times_cp(s) > 1)
        console_note("mesh    %d x %d x %d x %d: pp by dp by cp by tp, shard %s%s", layout.ranks,
                     layout.replicas, layout.context_parallel, layout.tensor_parallel, s->shard,
                     s->exact ? ", exact" : "");
    else if (layout.replicas > 1)
        console_note("mesh    %d x %d: pipeline ranks by replicas, shard %s%s", layout.ranks,
                     layout.replicas, s->shard, s->exact ? ", exact" : "");
    if (s->device.kind == STC_CUDA) {
        console_note("device  %s, in %s, %s", device_format(&s->device).text, s->precision,
                     summary_format_micro_batch(e, s).text);
        console_note("kernels %s", summary_format_kernels(e).text);
    }
    console_note("run     %s", s->out);
}

static json_t *model_as_json(const stc_language_model *model) {
    return json_pack("{ss sI sI si}", "family", model->family, "parameters",
                     (json_int_t)model->parameter_elements, "frozen_parameters",
                     (json_int_t)model->frozen_elements, "layers",
                     stc_model_layer_count(model->model));
}

static json_t *data_as_json(const stc_dataset *data) {
    stc_dataset_facts facts = stc_dataset_describe(data);
    return json_pack("{sI sI sI sI sI sI}", "rows", (json_int_t)facts.rows, "tokens",
                     (json_int_t)facts.tokens, "records", (json_int_t)facts.records, "documents",
                     (json_int_t)facts.documents, "overlong", (json_int_t)facts.overlong.count,
                     "unscored", (json_int_t)facts.unscored.count);
}

json_t *summary_as_json(const engine *e, const settings *s, const stc_dataset *data,
                        double export_val_loss) {
    return json_pack("{ss so so so so}", "task", s->task, "export_val_loss",
                     result_number(export_val_loss), "model", model_as_json(&e->language_model),
                     "data", data_as_json(data), "options", values_as_json(s, result_string));
}

static void print_metrics(const char *prefix, const stc_metrics *metrics) {
    for (int index = 0; index < metrics->count; index++)
        result_printf("%s%-*s  %.4f\n", prefix, 8 - (int)strlen(prefix), metrics->items[index].name,
                      metrics->items[index].value);
}

void summary_print(const settings *s, const stc_run *run, const char *unit,
                   double export_val_loss) {
    const stc_run_state *state = stc_run_get_state(run);
    const stc_run_totals *totals = &state->totals;
    stc_path path = stc_run_folder(run);
    const char *folder = path.text;
    printf("steps     %s in %s, at %s %ss/s\n", stc_format_count(totals->last.step).text,
           stc_format_duration(totals->seconds).text,
           progress_format_rate((double)totals->tokens / totals->seconds).text, unit);
    if (state->mfu > 0)
        printf("MFU       %.3g%%\n", 100 * state->mfu);
    printf("loss      %.4f\n", totals->last.loss);
    print_metrics("", &totals->last.metrics);
    if (!isnan(totals->last.val_loss))
        printf("val_loss  %.4f\n", totals->last.val_loss);
    print_metrics("val_", &totals->last.val_metrics);
    if (!isnan(export_val_loss))
        printf("exported  val_loss %.4f, in %s\n", export_val_loss, s->export_dtype);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    if (!isnan(state->initial_val_loss))
        printf("at start  val_loss %.4f\n", state->initial_val_loss);
    bool has_best_model = settings_export_best(s) && state->model_step == state->best_step;
    if (state->best_step && state->best_step != totals->last.step && !has_best_model)
        result_printf("best      %s%s" STC_CHECKPOINTS_NAME "/step-%" PRId64
                      ", with val_loss %.4f\n",
                      folder, slash, state->best_step, state->best_val_loss);
    if (has_best_model)
        result_printf("model     %s%smodel, of step %" PRId64 ", the best, with val_loss %.4f\n",
                      folder, slash, state->best_step, state->best_val_loss);
    else
        result_printf("model     %s%smodel\n", folder, slash);
    result_printf("report    %s%sreport.html\n", folder, slash);
    if (!state->finished && settings_save_steps(s))
        result_printf("go on     stagecoach train --resume --out%c%s\n",
                      folder[0] == '-' ? '=' : ' ', escape_for_shell(folder).text);
    if (s->trace && totals->last.step >= s->trace_steps.first &&
        s->trace_steps.last >= state->first_step)
        result_printf("trace     %s (open it at ui.perfetto.dev)\n", s->trace);
}

#include "cli/report/summary.h"

#include "cli/options/device.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/escape.h"
#include "cli/output/number_format.h"
#include "cli/output/results.h"
#include "cli/run/checkpoints.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static short_text format_balance(stc_layout layout) {
    short_text list = {""};
    for (int stage = 0; stage < layout.stages; stage++) {
        size_t length = strlen(list.text);
        snprintf(list.text + length, sizeof list.text - length, "%s%d", stage ? "," : "",
                 layout.layers_per_stage[stage]);
    }
    return list;
}

// The one that carries the tensors.
static const char *transport_of(const engine *e, const settings *s) {
    if (!e->world)
        return "threads";
    bool between_gpus = s->device.kind == STC_CUDA && stc_group_size(e->world) > 1;
    return between_gpus ? "nccl" : stc_launcher_transport();
}

static const char *name_a_rank(const engine *e, const settings *s) {
    const char *transport = transport_of(e, s);
    if (strcmp(transport, "nccl") == 0)
        return "NCCL rank";
    return strcmp(transport, "mpi") == 0 ? "MPI rank" : "rank";
}

static int64_t most_graphs(const stc_trainer *trainer) {
    stc_layout layout = stc_trainer_layout(trainer);
    int64_t most = 0;
    for (int rank = 0; rank < layout.ranks; rank++) {
        int64_t graphs = stc_trainer_memory(trainer, rank * layout.replicas).graphs;
        most = graphs > most ? graphs : most;
    }
    return most;
}

sentence summary_format_kernels(const stc_trainer *trainer) {
    const char *reason = stc_trainer_layout(trainer).attention_reason;
    sentence out;
    snprintf(out.text, sizeof out.text, "%s a rank, attention on %s%s",
             format_amount(most_graphs(trainer), "CUDA graph").text,
             reason ? "our own kernels: " : "cuDNN", reason ? reason : "");
    return out;
}

void summary_announce(const engine *e, const settings *s, const stc_dataset *data) {
    const stc_language_model *model = &e->language_model;
    stc_layout layout = stc_trainer_layout(e->trainer);
    int64_t most_bytes = 0;
    for (int rank = 0; rank < layout.ranks * layout.replicas; rank++) {
        int64_t bytes = stc_trainer_memory(e->trainer, rank).planned_bytes;
        most_bytes = bytes > most_bytes ? bytes : most_bytes;
    }
    console_note("model   %s: %s, %s in %s, %s weights", s->model, model->family,
                 format_amount(model->parameter_elements, "parameter").text,
                 format_amount(stc_model_layer_count(model->model), "layer").text,
                 e->resumed.step       ? "resumed"
                 : model->weights.read ? "loaded"
                                       : "fresh");
    if (model->frozen_elements)
        console_note("frozen  %s", format_amount(model->frozen_elements, "parameter").text);
    stc_dataset_facts facts = stc_dataset_describe(data);
    console_note("data    %s of %s%s; %s of %s", format_amount(facts.rows, "row").text,
                 facts.records ? "up to " : "", format_amount(s->seq_len, "token").text,
                 format_amount(s->steps, "step").text, format_amount(s->batch_size, "row").text);
    console_note("layout  %s of %s, layers %s, %s, recompute %s, %s a rank",
                 format_amount((int64_t)layout.ranks * layout.replicas, name_a_rank(e, s)).text,
                 format_amount(layout.threads, "thread").text, format_balance(layout).text,
                 layout.scheduler->name, stc_recompute_name(layout.recompute),
                 format_bytes(most_bytes).text);
    if (layout.replicas > 1)
        console_note("mesh    %d x %d: pipeline ranks by replicas, shard %s%s", layout.ranks,
                     layout.replicas, s->shard, s->exact ? ", exact" : "");
    if (s->device.kind == STC_CUDA) {
        console_note("device  %s, in %s, %s in a micro-batch", device_format(&s->device).text,
                     s->precision, format_amount(s->micro_batch_size, "row").text);
        console_note("kernels %s", summary_format_kernels(e->trainer).text);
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
    return json_pack("{sI sI sI sI sI}", "rows", (json_int_t)facts.rows, "tokens",
                     (json_int_t)facts.tokens, "records", (json_int_t)facts.records, "overlong",
                     (json_int_t)facts.overlong.count, "unscored",
                     (json_int_t)facts.unscored.count);
}

json_t *summary_layout_as_json(const engine *e, const settings *s) {
    stc_layout layout = stc_trainer_layout(e->trainer);
    return json_pack("{si si ss sb ss si so so ss sI sb}", "pp", layout.ranks, "dp",
                     layout.replicas, "shard", stc_strategy_name(layout.sharding.strategy), "exact",
                     layout.sharding.exact, "transport", transport_of(e, s), "threads",
                     layout.threads, "schedule", result_string(layout.scheduler->name), "balance",
                     result_integers(layout.layers_per_stage, layout.stages), "recompute",
                     stc_recompute_name(layout.recompute), "micro_batch_size",
                     (json_int_t)layout.micro_batch_rows, "same_bits", layout.same_bits);
}

json_t *summary_kernels_as_json(const stc_trainer *trainer) {
    stc_layout layout = stc_trainer_layout(trainer);
    return json_pack("{ss so sI}", "attention", layout.attention, "attention_reason",
                     layout.attention_reason ? result_string(layout.attention_reason) : json_null(),
                     "graphs", (json_int_t)most_graphs(trainer));
}

json_t *summary_ranks_as_json(const stc_trainer *trainer) {
    json_t *ranks = json_array();
    stc_layout layout = stc_trainer_layout(trainer);
    for (int rank = 0; rank < layout.ranks * layout.replicas; rank++) {
        stc_rank_memory memory = stc_trainer_memory(trainer, rank);
        const struct {
            const char *key;
            int64_t bytes;
        } amounts[] = {
            {"planned_bytes", memory.planned_bytes},
            {"peak_bytes", memory.peak_bytes},
            {"weight_bytes", memory.weight_bytes},
            {"gradient_bytes", memory.gradient_bytes},
            {"optimizer_bytes", memory.optimizer_bytes},
            {"pack_bytes", memory.pack_bytes},
            {"activation_bytes", memory.activation_bytes},
            {"workspace_bytes", memory.workspace_bytes},
            {"offloaded_bytes", memory.offloaded_bytes},
            {"graph_bytes", memory.graph_bytes},
            {"kernel_bytes", memory.kernel_bytes},
        };
        json_t *entry = json_object();
        for (int index = 0; index < STC_COUNT(amounts); index++)
            json_object_set_new(entry, amounts[index].key, json_integer(amounts[index].bytes));
        json_array_append_new(ranks, entry);
    }
    return ranks;
}

bool summary_is_finished(const settings *s, const run_totals *totals) {
    return totals->last.step == s->steps && !(s->val_data.count && isnan(totals->last.val_loss));
}

json_t *summary_as_json(const engine *e, const settings *s, const stc_dataset *data,
                        const run_totals *totals) {
    // clang-format off
    json_t *summary = json_pack("{ss sb sI so so so so so sI so so so so so so so so}",
                                "version", stc_version(),
                                "finished", summary_is_finished(s, totals),
                                "steps", (json_int_t)totals->last.step,
                                "loss", result_number(totals->last.loss),
                                "val_loss", result_number(totals->last.val_loss),
                                "export_val_loss", result_number(totals->export_val_loss),
                                "best_step", totals->best_step ? json_integer(totals->best_step) : json_null(),
                                "best_val_loss", result_number(totals->best_step ? totals->best_val_loss : NAN),
                                "tokens", (json_int_t)totals->tokens,
                                "seconds", result_number(totals->seconds),
                                "tokens_per_s", result_number((double)totals->tokens / totals->seconds),
                                "mfu", result_number(totals->mfu > 0 ? totals->mfu : NAN),
                                "model", model_as_json(&e->language_model),
                                "data", data_as_json(data),
                                "layout", summary_layout_as_json(e, s),
                                "ranks", summary_ranks_as_json(e->trainer),
                                "options", values_as_json(s, result_string));
    // clang-format on
    json_object_update_new(summary, summary_kernels_as_json(e->trainer));
    return summary;
}

void summary_print(const settings *s, const run_totals *totals, const char *folder,
                   int64_t first_step) {
    printf("steps     %s in %s, at %s tokens/s\n", format_count(totals->last.step).text,
           format_duration(totals->seconds).text,
           format_count((int64_t)((double)totals->tokens / totals->seconds)).text);
    if (totals->mfu > 0)
        printf("MFU       %.3g%%\n", 100 * totals->mfu);
    printf("loss      %.4f\n", totals->last.loss);
    if (!isnan(totals->last.val_loss))
        printf("val_loss  %.4f\n", totals->last.val_loss);
    if (!isnan(totals->export_val_loss))
        printf("exported  val_loss %.4f, in %s\n", totals->export_val_loss, s->export_dtype);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    if (totals->best_step && totals->best_step != totals->last.step)
        result_printf("best      %s%s" CHECKPOINTS_NAME "/step-%" PRId64 ", with val_loss %.4f\n",
                      folder, slash, totals->best_step, totals->best_val_loss);
    result_printf("model     %s%smodel\n", folder, slash);
    result_printf("report    %s%sreport.html\n", folder, slash);
    if (!summary_is_finished(s, totals) && settings_save_steps(s))
        result_printf("go on     stagecoach train --resume --out%c%s\n",
                      folder[0] == '-' ? '=' : ' ', escape_for_shell(folder).text);
    if (s->trace && totals->last.step >= s->trace_steps.first && s->trace_steps.last >= first_step)
        result_printf("trace     %s (open it at ui.perfetto.dev)\n", s->trace);
}

#include "run/report/report.h"

#include "base/file.h"
#include "base/integer.h"
#include "base/memory.h"
#include "run/json_values.h"
#include "run/metric_values.h"

#include <stagecoach/launcher.h>

#include <math.h>
#include <string.h>

// Takes both, and gives the array with the item at its end, or NULL if there is no memory.
static json_t *append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

// ---- The trainer ----

// The one that carries the tensors.
static const char *transport_of(stc_layout layout, const stc_group *world) {
    if (world && layout.device == STC_CUDA && stc_group_size(world) > 1)
        return "nccl";
    return world && stc_launcher_transport() ? stc_launcher_transport() : "threads";
}

static json_t *recomputation_as_json(stc_layout layout) {
    json_t *stages = json_array();
    for (int stage = 0; stage < layout.stages; stage++) {
        stc_stage_recomputation r = layout.recomputation[stage];
        stages = append(stages, json_pack("{si si si}", "in_backward", r.in_backward, "run_length",
                                          r.run_length, "before_backward", r.before_backward));
    }
    return json_pack("{sb so}", "selective", layout.selective, "stages", stages);
}

static json_t *layout_as_json(stc_layout layout, const stc_group *world) {
    json_t *balance = json_array();
    for (int stage = 0; stage < layout.stages; stage++)
        balance = append(balance, json_integer(layout.layers_per_stage[stage]));
    // clang-format off
    return json_pack("{si si si si ss sb ss si so so ss so sI sb sb}",
        "pp", layout.ranks,
        "dp", layout.replicas,
        "tp", layout.tensor_parallel,
        "cp", layout.context_parallel,
        "shard", stc_strategy_name(layout.sharding.strategy),
        "exact", layout.sharding.exact,
        "transport", transport_of(layout, world),
        "threads", layout.threads,
        "schedule", stc_json_from_bytes(layout.scheduler->name),
        "balance", balance,
        "recompute", stc_recompute_name(layout.recompute),
        "recomputed", recomputation_as_json(layout),
        "micro_batch_size", (json_int_t)layout.micro_batch_rows,
        "balanced_micro_batches", layout.balanced_micro_batches,
        "same_bits", layout.same_bits);
    // clang-format on
}

static json_t *memory_as_json(stc_rank_memory memory) {
    // clang-format off
    return json_pack("{sI sI sI sI sI sI sI sI sI sI sI sI}",
        "planned_bytes", (json_int_t)memory.planned_bytes,
        "peak_bytes", (json_int_t)memory.peak_bytes,
        "weight_bytes", (json_int_t)memory.weight_bytes,
        "gradient_bytes", (json_int_t)memory.gradient_bytes,
        "optimizer_bytes", (json_int_t)memory.optimizer_bytes,
        "pack_bytes", (json_int_t)memory.pack_bytes,
        "activation_bytes", (json_int_t)memory.activation_bytes,
        "workspace_bytes", (json_int_t)memory.workspace_bytes,
        "program_bytes", (json_int_t)memory.program_bytes,
        "offloaded_bytes", (json_int_t)memory.offloaded_bytes,
        "graph_bytes", (json_int_t)memory.graph_bytes,
        "kernel_bytes", (json_int_t)memory.kernel_bytes);
    // clang-format on
}

static json_t *trainer_as_json(const stc_trainer *trainer, const stc_group *world) {
    stc_layout layout = stc_trainer_layout(trainer);
    json_t *ranks = json_array();
    int64_t most_graphs = 0;
    for (int rank = 0; rank < stc_mesh_rank_count(stc_layout_mesh_sizes(layout)); rank++) {
        stc_rank_memory memory = stc_trainer_memory(trainer, rank);
        ranks = append(ranks, memory_as_json(memory));
        most_graphs = stc_max(most_graphs, memory.graphs);
    }
    // clang-format off
    return json_pack("{so so ss so sI}",
        "layout", layout_as_json(layout, world),
        "ranks", ranks,
        "attention", layout.attention,
        "attention_reason", stc_json_from_bytes(layout.attention_reason),
        "graphs", (json_int_t)most_graphs);
    // clang-format on
}

stc_status stc_trainer_print_summary(const stc_trainer *trainer, const stc_group *world,
                                     FILE *stream) {
    json_t *summary = trainer_as_json(trainer, world);
    char *text = NULL;
    stc_status status = summary ? stc_json_to_text(summary, 0, &text) : stc_out_of_memory();
    if (!status && fputs(text, stream) == EOF)
        status = stc_file_refusal("print", "the trainer's summary");
    stc_free(text);
    json_decref(summary);
    return status;
}

// ---- The run ----

static json_t *model_as_json(const stc_model *model) {
    int64_t all = 0, frozen = 0;
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, each);
        int64_t elements =
            info->options.transient || info->options.buffer ? 0 : stc_type_elements(info->type);
        all += elements;
        frozen += info->options.frozen ? elements : 0;
    }
    return json_pack("{sI sI si}", "parameters", (json_int_t)all, "frozen_parameters",
                     (json_int_t)frozen, "layers", stc_model_layer_count(model));
}

// Each null is a place that the trainer's members or the program's take.
static json_t *run_as_json(const stc_run *run) {
    const stc_run_state *state = &run->state;
    const stc_run_totals *totals = &state->totals;
    double input_tokens = totals->input_tokens < 0 ? NAN : (double)totals->input_tokens;
    // clang-format off
    return json_pack("{ss sb sb sI so so so so so sn so so so sI so so so so so so sn sn sn sO}",
        "version", stc_version(),
        "finished", state->finished,
        "stopped_early", state->stopped_early,
        "steps", (json_int_t)totals->last.step,
        "loss", stc_json_from_number(totals->last.loss),
        "val_loss", stc_json_from_number(totals->last.val_loss),
        "metrics", stc_metrics_as_json(&totals->last.metrics, &totals->last.val_metrics),
        "initial_val_loss", stc_json_from_number(state->initial_val_loss),
        "initial_metrics", stc_metrics_as_json(&(stc_metrics){0}, &state->initial_val_metrics),
        "export_val_loss",
        "model_step", state->model_step ? json_integer(state->model_step) : json_null(),
        "best_step", state->best_step ? json_integer(state->best_step) : json_null(),
        "best_val_loss", stc_json_from_number(state->best_step ? state->best_val_loss : NAN),
        "tokens", (json_int_t)totals->tokens,
        "seconds", stc_json_from_number(totals->seconds),
        "tokens_per_s", stc_json_from_number((double)totals->tokens / totals->seconds),
        "input_tokens", stc_json_from_count(totals->input_tokens),
        "input_tokens_per_s", stc_json_from_number(input_tokens / totals->seconds),
        "mfu", stc_json_from_number(state->mfu > 0 ? state->mfu : NAN),
        "model", model_as_json(stc_trainer_model(run->trainer)),
        "data",
        "layout",
        "ranks",
        "options", run->settings);
    // clang-format on
}

stc_status stc_print_summary(const stc_run *run, const char *own, char **out_text) {
    json_t *summary = run_as_json(run),
           *trainer = trainer_as_json(run->trainer, run->options.world);
    stc_status status = json_object_update(summary, trainer)
                            ? stc_out_of_memory()
                            : stc_json_add_members(summary, own, ".summarize");
    if (!status)
        status = stc_json_to_text(summary, JSON_INDENT(2), out_text);
    json_decref(trainer);
    json_decref(summary);
    return status;
}

stc_status stc_write_summary(const stc_run *run) {
    stc_writer *writer = NULL;
    STC_TRY(stc_writer_create(run->folder.summary_path.text, &writer));
    stc_writer_write(writer, run->summary, strlen(run->summary));
    stc_writer_write(writer, "\n", 1);
    return stc_writer_finish(writer);
}

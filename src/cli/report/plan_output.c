#include "cli/report/plan_output.h"

#include "cli/inputs/adapter.h"
#include "cli/inputs/data.h"
#include "cli/inputs/mixing.h"
#include "cli/inputs/shapes.h"
#include "cli/options/device.h"
#include "cli/options/layout.h"
#include "cli/output/escape.h"
#include "cli/output/progress.h"
#include "cli/output/results.h"
#include "cli/report/summary.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

int64_t plan_output_model_bytes(const engine *e, const settings *s) {
    const stc_language_model *model = &e->language_model;
    stc_dtype dtype = s->export_dtype ? layout_dtype(s->export_dtype) : STC_F32;
    if (model->lora_rank)
        return (model->parameter_elements - model->frozen_elements) * stc_dtype_bytes(dtype);
    return (model->parameter_elements + model->extra_elements) * stc_dtype_bytes(dtype);
}

// An old step goes only once the new one is whole. This is the most over all of a run's starts: one
// that is resumed has its model/ already, where the run counts what a start will add.
static int64_t disk_bytes(const engine *e, const settings *s) {
    int64_t steps = settings_save_steps(s) ? s->keep + 1 : 0;
    int64_t shared = stc_trainer_shared_bytes(e->trainer);
    return plan_output_model_bytes(e, s) + (steps ? shared : 0) +
           steps * (stc_trainer_saved_bytes(e->trainer) - shared);
}

// Those of a mean step, as `train` counts them.
typedef struct step_tokens {
    double targets, inputs;
} step_tokens;

static stc_row_statistics full_rows(const engine *e, const settings *s) {
    enum { FRAME_TOKENS = 2 }; // [CLS] and [SEP]
    double length = (double)shapes_widths(e, s).of[0];
    double masks = fmax(1, round((length - FRAME_TOKENS) * STC_MASKED_PERCENT / 100));
    return (stc_row_statistics){.mean_length = length,
                                .mean_source_length =
                                    (double)shapes_sum(shapes_widths(e, s)) - length,
                                .mean_targets = e->language_model.masked ? masks : length};
}

static step_tokens count_tokens(const engine *e, const settings *s, const stc_dataset *data) {
    stc_row_statistics row = data ? stc_dataset_describe(data).row_statistics : full_rows(e, s);
    double rows = (double)s->batch_size;
    return (step_tokens){e->language_model.task->unit ? rows : rows * row.mean_targets,
                         rows * (row.mean_length + row.mean_source_length)};
}

static const char *basis(const settings *s) {
    return s->balance.kind == STC_BALANCE_PROFILE ? "a profile" : "shapes";
}

static void print_layers(const stc_model *model, stc_layout layout, int rank) {
    const char *separator = "";
    for (int stage = 0, first = 0; stage < layout.stages;
         first += layout.layers_per_stage[stage++]) {
        int last = first + layout.layers_per_stage[stage] - 1;
        if (layout.rank_of_stage[stage] != rank)
            continue;
        printf("%s%s", separator, stc_model_layer_name(model, first));
        if (last > first)
            printf(" to %s", stc_model_layer_name(model, last));
        separator = ", ";
    }
    putchar('\n');
}

// The ranks that have the same layers are laid out alike, so they share a row.
static void print_ranks(const engine *e, const settings *s, stc_layout layout) {
    static const char *const kinds[] = {"weights", "gradients", "optimizer", "activations",
                                        "other",   "total",     "offloaded"};
    int columns = STC_COUNT(kinds) - !s->offload, alike = layout_ranks_per_stage(layout);
    printf("\n%-9s", alike > 1 ? "ranks" : "rank");
    for (int column = 0; column < columns; column++)
        printf(" %11s", kinds[column]);
    puts("  layers");
    for (int rank = 0; rank < layout.ranks; rank++) {
        int first = rank * alike;
        stc_rank_memory m = stc_trainer_memory(e->trainer, first);
        int64_t beside = m.graph_bytes + m.kernel_bytes;
        int64_t programs = layout.device == STC_CPU ? m.program_bytes : 0;
        const int64_t bytes[STC_COUNT(kinds)] = {m.weight_bytes,
                                                 m.gradient_bytes,
                                                 m.optimizer_bytes,
                                                 m.activation_bytes,
                                                 m.pack_bytes + m.workspace_bytes + programs +
                                                     beside,
                                                 m.planned_bytes + beside,
                                                 m.offloaded_bytes};
        stc_short_text name;
        snprintf(name.text, sizeof name.text, alike > 1 ? "%d-%d" : "%d", first, first + alike - 1);
        printf("%-9s", name.text);
        for (int column = 0; column < columns; column++)
            printf(" %11s", stc_format_bytes(bytes[column]).text);
        fputs("  ", stdout);
        print_layers(e->language_model.model, layout, rank);
    }
}

static void print_programs(const engine *e, stc_layout layout) {
    int64_t most = 0;
    for (int rank = 0; rank < layout.ranks; rank++) {
        int64_t bytes =
            stc_trainer_memory(e->trainer, rank * layout_ranks_per_stage(layout)).program_bytes;
        most = bytes > most ? bytes : most;
    }
    printf("program up to %s a rank, %s\n", stc_format_bytes(most).text,
           layout.device == STC_CPU ? "which 'other' includes" : "in host memory");
}

static void print_cut(const settings *s, stc_layout layout) {
    bool lean = s->balance.kind == STC_BALANCE_MEMORY;
    if (layout.stages == 1 || s->balance.count)
        return;
    if (layout.cut_gap >= 1)
        puts("cut     the best found");
    else if (layout.cut_gap > 0)
        printf("cut     the best found; no other saves more than %.2f%% of the %s\n",
               ceil(1e4 * layout.cut_gap) / 100, lean ? "memory" : "step");
    else
        printf("cut     the %s for this schedule, by the estimate\n", lean ? "leanest" : "fastest");
}

static bool recompute_alike(stc_layout layout, int a, int b) {
    return layout.layers_per_stage[a] == layout.layers_per_stage[b] &&
           memcmp(&layout.recomputation[a], &layout.recomputation[b],
                  sizeof *layout.recomputation) == 0;
}

static void print_stage_recomputation(stc_stage_recomputation r, int layers) {
    if (r.in_backward)
        printf("the first %d of %d layers, %d at a time%s", r.in_backward, layers, r.run_length,
               r.before_backward ? ", and " : "");
    if (r.before_backward == layers)
        fputs("the whole stage", stdout);
    else if (r.before_backward)
        printf(r.in_backward ? "the last %d" : "the last %d of %d layers", r.before_backward,
               layers);
    puts(r.before_backward ? " if their backward has to wait" : "");
}

static void print_recomputation(stc_layout layout) {
    const char *label = "recompute";
    if (layout.selective) {
        printf("%-9s each layer's cheapest ops\n", label);
        label = "";
    }
    for (int first = 0, last = 0; first < layout.stages; first = ++last) {
        stc_stage_recomputation r = layout.recomputation[first];
        while (last + 1 < layout.stages && recompute_alike(layout, first, last + 1))
            last++;
        if (!r.in_backward && !r.before_backward)
            continue;
        printf(last > first ? "%-9s stages %d-%d: " : "%-9s stage %d: ", label, first, last);
        print_stage_recomputation(r, layout.layers_per_stage[first]);
        label = "";
    }
}

// The options that ask for this very layout. The default micro-batch follows --tp and --cp, and
// was settled before the planner chose them.
static void print_layout(const engine *e, const settings *s, stc_layout layout) {
    printf("layout  --pp %d --dp %d", layout.ranks, layout.replicas);
    if (layout.tensor_parallel > 1)
        printf(" --tp %d", layout.tensor_parallel);
    if (layout.context_parallel > 1)
        printf(" --cp %d", layout.context_parallel);
    result_printf(" --schedule %s --recompute %s", escape_for_shell(s->schedule).text,
                  s->recompute);
    if (s->chunks)
        printf(" --chunks %d", (int)s->chunks);
    if (s->dp * s->cp > 1 || layout.sharding.strategy != STC_SHARD_NONE)
        printf(" --shard %s", s->shard);
    if (s->shard_size)
        printf(" --shard-size %" PRId64, s->shard_size);
    if (settings_tp_times_cp(s) > 1 && !GIVEN(s, micro_batch_size) &&
        micro_batch_default_rows(s, engine_workload(e)) != s->micro_batch_size)
        printf(" --micro-batch-size %" PRId64, s->micro_batch_size);
    fputs(" --balance ", stdout);
    for (int stage = 0; stage < layout.stages; stage++)
        printf("%d%c", layout.layers_per_stage[stage], stage + 1 < layout.stages ? ',' : '\n');
}

static void print_shares(const settings *s, const stc_dataset *data) {
    stc_dataset_facts facts = stc_dataset_describe(data);
    double run_rows =
        GIVEN(s, steps) ? (double)s->steps * (double)s->batch_size : data_rows_of_epochs(s, data);
    for (int index = 0; index < facts.component_count; index++)
        result_printf("source  %s: %s\n", facts.components[index].path,
                      mixing_format_share(facts.components[index], run_rows).text);
}

void plan_output_print(const engine *e, const settings *s, const stc_dataset *data) {
    const stc_language_model *model = &e->language_model;
    stc_layout layout = stc_trainer_layout(e->trainer);
    result_printf("model   %s: %s, %s in %s\n", s->model, model->family,
                  stc_format_amount(model->parameter_elements, "parameter").text,
                  stc_format_amount(stc_model_layer_count(model->model), "layer").text);
    printf("task    %s\n", model->task->name);
    if (model->lora_rank)
        printf("lora    %s%s\n", adapter_format(model).text, adapter_format_storage(model).text);
    if (data)
        print_shares(s, data);
    printf("batch   %s of %s, %s, in %s\n", stc_format_amount(s->batch_size, "row").text,
           stc_format_amount(shapes_sum(shapes_widths(e, s)), "token").text,
           summary_format_micro_batch(e, s).text, s->precision);
    if (s->gpu)
        printf("device  a simulation of %s of %s %s\n",
               stc_format_amount(s->nodes ? s->nodes : 1, "node").text,
               stc_format_count(s->gpus ? s->gpus : 1).text, s->gpu);
    else
        printf("device  %s, %s a rank\n", device_format(&s->device).text,
               stc_format_amount(layout.threads, "thread").text);
    if (s->device.kind == STC_CUDA)
        printf("kernels %s\n", summary_format_kernels(e).text);
    print_layout(e, s, layout);
    printf("step    %.3g s, %s %ss/s, bubble %.1f%%; simulated from %s\n", layout.step_seconds,
           progress_format_rate(count_tokens(e, s, data).targets / layout.step_seconds).text,
           task_unit(model->task), 100 * layout.bubble, basis(s));
    print_cut(s, layout);
    printf("disk    %s\n", stc_format_bytes(disk_bytes(e, s)).text);
    print_programs(e, layout);
    stc_rank_memory first = stc_trainer_memory(e->trainer, 0);
    if (s->trace)
        printf("trace   %s a process for %s, which 'program' includes\n",
               stc_format_bytes(first.timeline_bytes * first.recorded_steps).text,
               stc_format_amount(first.recorded_steps, "step").text);
    print_recomputation(layout);
    print_ranks(e, s, layout);
}

static json_t *layers_as_json(const stc_model *model, stc_layout layout, int rank) {
    json_t *names = json_array();
    for (int stage = 0, layer = 0; stage < layout.stages; stage++)
        for (int i = 0; i < layout.layers_per_stage[stage]; i++, layer++)
            if (layout.rank_of_stage[stage] == rank)
                json_array_append_new(names, result_string(stc_model_layer_name(model, layer)));
    return names;
}

json_t *plan_output_as_json(const engine *e, const settings *s, const stc_dataset *data) {
    stc_layout layout = stc_trainer_layout(e->trainer);
    json_t *summary = summary_of_trainer(e);
    json_t *ranks = json_incref(json_object_get(summary, "ranks"));
    for (int rank = 0; rank < (int)json_array_size(ranks); rank++) {
        json_t *entry = json_array_get(ranks, (size_t)rank);
        json_object_set(entry, "peak_bytes", json_object_get(entry, "planned_bytes"));
        json_object_set_new(
            entry, "layers",
            layers_as_json(e->language_model.model, layout, rank / layout_ranks_per_stage(layout)));
    }
    json_t *plan = json_incref(json_object_get(summary, "layout"));
    json_object_del(plan, "transport");
    json_object_del(summary, "layout");
    json_object_del(summary, "ranks");
    json_object_update_new(plan, summary);
    step_tokens tokens = count_tokens(e, s, data);
    // clang-format off
    json_object_update_new(plan, json_pack("{ss so so so so so so so ss sI so}",
        "task", s->task,
        "bubble", result_number(layout.bubble),
        "step_seconds", result_number(layout.step_seconds),
        "tokens_per_step", result_number(tokens.targets),
        "tokens_per_s", result_number(tokens.targets / layout.step_seconds),
        "input_tokens_per_step", result_number(tokens.inputs),
        "input_tokens_per_s", result_number(tokens.inputs / layout.step_seconds),
        "cut_gap", result_number(layout.cut_gap),
        "simulated_from", basis(s),
        "disk_bytes", (json_int_t)disk_bytes(e, s),
        "ranks", ranks));
    // clang-format on
    return plan;
}

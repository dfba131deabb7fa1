// The sizes of the mesh's axes, checked against the model and the ranks at hand.
#include "planner/layout_check.h"

#include "base/integer.h"
#include "base/status.h"
#include "model/local_parameter.h"
#include "model/model.h"
#include "ops/storage/format.h"
#include "pipe/schedule/schedule.h"

#include <stagecoach/format.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MOST_LISTED = 12, MOST_RANKS = 1 << 28 };

stc_layout_wording stc_whole_wording(const stc_layout_wording *wording) {
    stc_layout_wording whole = {
        .ranks = ".ranks",
        .replicas = ".replicas",
        .batch_rows = "a batch of",
        .micro_batch_rows = ".micro_batch_rows",
        .layers_per_stage = ".layers_per_stage",
        .open_cut = "no .layers_per_stage",
        .hybrid = "STC_SHARD_HYBRID",
        .shard_size = ".shard_size",
        .starter = "the launcher",
        .layers_remark = "",
    };
    whole = wording ? *wording : whole;
    whole.tensor_parallel = whole.tensor_parallel ? whole.tensor_parallel : ".tensor_parallel";
    whole.context_parallel = whole.context_parallel ? whole.context_parallel : ".context_parallel";
    return whole;
}

typedef struct mesh_request {
    stc_trainer_options *options;
    const stc_model *model;
    const stc_layout_wording *wording;
    int started;
    int tp, cp;
} mesh_request;

static bool is_fixed(const stc_trainer_options *options) {
    return options->scheduler && options->scheduler->fixed;
}

// ---- The model ----

bool stc_model_has_placements(const stc_model *model) {
    for (int i = 0; i < model->parameters.count; i++)
        if (model->parameters.items[i].options.placement.mesh_axis)
            return true;
    return false;
}

// Only compiling tells whether the layers of a model without placements use the axis themselves.
static bool divides_placements(const stc_model *model, int tp) {
    return !stc_model_has_placements(model) || stc_model_tp_divisor(model) % tp == 0;
}

static bool divides_slices(const stc_model *model, const stc_trainer_options *options,
                           int64_t degree) {
    return !options->sharding.exact || stc_model_exact_slices(model) % degree == 0;
}

static const stc_parameter_info *cut_block(const stc_model *model,
                                           const stc_trainer_options *options, int tp) {
    int slices = options->sharding.exact ? stc_model_exact_slices(model) : 1;
    return stc_find_cut_block(model, (stc_partitioning){.cp = 1, .tp = tp, .slices = slices});
}

bool stc_degrees_suit(const stc_model *model, const stc_trainer_options *options, int tp, int cp) {
    return !model ||
           (divides_placements(model, tp) && divides_slices(model, options, (int64_t)tp * cp) &&
            !cut_block(model, options, tp));
}

STC_PRINTF(2) static void append(stc_short_text *to, const char *format, ...) {
    size_t used = strlen(to->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(to->text + used, sizeof to->text - used, format, arguments);
    va_end(arguments);
}

// The first sizes of one axis that divide `whole` and suit the model, as "1, 2 or 4".
static stc_short_text list_degrees(const mesh_request *r, stc_mesh_axis axis, int other,
                                   int64_t whole) {
    int degrees[MOST_LISTED] = {1}, count = 1;
    for (int d = 2; d <= stc_min(whole, STC_MAX_STAGES) && count < MOST_LISTED; d++)
        if (whole % d == 0 &&
            stc_degrees_suit(r->model, r->options, axis == STC_AXIS_TP ? d : other,
                             axis == STC_AXIS_TP ? other : d))
            degrees[count++] = d;
    stc_short_text list = {""};
    for (int i = 0; i < count; i++)
        append(&list, "%s%d", !i ? "" : i + 1 < count ? ", " : " or ", degrees[i]);
    return list;
}

// The axes that were given, as "--pp 2 --tp 4".
static stc_short_text name_axes(const mesh_request *r, int ranks, int replicas) {
    const stc_layout_wording *w = r->wording;
    const char *const names[] = {w->ranks, w->replicas, w->tensor_parallel, w->context_parallel};
    const int sizes[] = {ranks, replicas, r->tp > 1 ? r->tp : 0, r->cp > 1 ? r->cp : 0};
    stc_short_text text = {""};
    for (int i = 0; i < STC_COUNT(sizes); i++)
        if (sizes[i])
            append(&text, "%s%s %d", *text.text ? " " : "", names[i], sizes[i]);
    return text;
}

static stc_status check_model(const mesh_request *r) {
    const stc_layout_wording *w = r->wording;
    int64_t divisor = stc_model_tp_divisor(r->model);
    STC_REQUIRE(divides_placements(r->model, r->tp),
                "%s %d does not divide this model's heads and widths, whose common divisor is "
                "%" PRId64 "; use %s %s",
                w->tensor_parallel, r->tp, divisor, w->tensor_parallel,
                list_degrees(r, STC_AXIS_TP, 1, divisor).text);
    int slices = stc_model_exact_slices(r->model);
    STC_REQUIRE(divides_slices(r->model, r->options, (int64_t)r->tp * r->cp),
                "exact sharding cuts this model into %s, which %s does not divide; make %s times "
                "%s %s, or do without exact sharding",
                stc_format_amount(slices, "slice").text, name_axes(r, 0, 0).text,
                w->tensor_parallel, w->context_parallel,
                list_degrees(r, STC_AXIS_TP, 1, slices).text);
    const stc_parameter_info *cut = cut_block(r->model, r->options, r->tp);
    STC_REQUIRE(!cut,
                "'%s' is stored as %s, in blocks of %" PRId64
                " that %s %d would cut; use %s %s, or do not quantize it",
                cut->name, stc_storage_format_name(cut->options.storage),
                stc_storage_traits_of(cut->options.storage)->block_elements, w->tensor_parallel,
                r->tp, w->tensor_parallel,
                list_degrees(r, STC_AXIS_TP, r->cp, divisor ? divisor : r->tp).text);
    return STC_OK;
}

// ---- The ranks ----

static stc_status check_tp_and_cp(const mesh_request *r) {
    const stc_layout_wording *w = r->wording;
    int within = r->tp * r->cp;
    if (r->started % within == 0)
        return STC_OK;
    bool tp_fits = r->started % r->tp == 0;
    return stc_fail(STC_INVALID, "%s does not divide %s's %s; start a multiple of %d, or use %s %s",
                    name_axes(r, 0, 0).text, w->starter, stc_format_amount(r->started, "rank").text,
                    within, tp_fits ? w->context_parallel : w->tensor_parallel,
                    tp_fits ? list_degrees(r, STC_AXIS_CP, r->tp, r->started / r->tp).text
                            : list_degrees(r, STC_AXIS_TP, 1, r->started).text);
}

// A change of one axis with which all four make up the ranks.
static stc_short_text other_degrees(const mesh_request *r) {
    const stc_layout_wording *w = r->wording;
    int ranks = r->options->ranks, replicas = r->options->replicas, within = r->tp * r->cp;
    int tp = r->started / (ranks * replicas * r->cp);
    stc_short_text text = {""};
    if (r->started % (ranks * within) == 0)
        append(&text, ", or use %s %d", w->replicas, r->started / (ranks * within));
    else if (r->started % (replicas * within) == 0 && !is_fixed(r->options))
        append(&text, ", or use %s %d", w->ranks, r->started / (replicas * within));
    if (r->started % (ranks * replicas * r->cp) == 0 && r->model &&
        stc_model_has_placements(r->model) && stc_degrees_suit(r->model, r->options, tp, r->cp))
        append(&text, ", or %s%s %d", *text.text ? "" : "use ", w->tensor_parallel, tp);
    return text;
}

static stc_status fit_world(const mesh_request *r) {
    stc_trainer_options *options = r->options;
    const stc_layout_wording *w = r->wording;
    STC_TRY(check_tp_and_cp(r));
    int ranks = options->ranks, replicas = options->replicas, within = r->tp * r->cp;
    int needed = ranks * replicas * within, given = (ranks ? ranks : replicas) * within;
    STC_REQUIRE(
        !needed || needed == r->started,
        "%s needs %s, but %s started %d; start as many, or leave one of the %soptions out%s",
        name_axes(r, ranks, replicas).text, stc_format_amount(needed, "rank").text, w->starter,
        r->started, within > 1 ? "" : "two ", other_degrees(r).text);
    if (!given)
        return STC_OK;
    STC_REQUIRE(r->started % given == 0 || !is_fixed(options),
                "%s has rows for %s, which%s%s do not divide %s's %d; start a multiple of %d",
                options->scheduler->name, stc_format_amount(ranks, "rank").text,
                within > 1 ? " with " : "", name_axes(r, 0, 0).text, w->starter, r->started, given);
    mesh_request any = {.options = &(stc_trainer_options){0}};
    STC_REQUIRE(r->started % given == 0,
                "%s does not divide %s's %s; start a multiple of %d, or use %s %s",
                name_axes(r, ranks, replicas).text, w->starter,
                stc_format_amount(r->started, "rank").text, given, ranks ? w->ranks : w->replicas,
                list_degrees(&any, STC_AXIS_TP, 1, r->started / within).text);
    *(ranks ? &options->replicas : &options->ranks) = r->started / given;
    return STC_OK;
}

stc_status stc_check_mesh(stc_trainer_options *options, const stc_model *model, int started,
                          const stc_layout_wording *wording) {
    STC_REQUIRE(options->tensor_parallel >= 0 && options->context_parallel >= 0,
                "%s and %s must not be negative", wording->tensor_parallel,
                wording->context_parallel);
    mesh_request r = {options,
                      model,
                      wording,
                      started,
                      (int)stc_max(options->tensor_parallel, 1),
                      (int)stc_max(options->context_parallel, 1)};
    if (model)
        STC_TRY(check_model(&r));
    int64_t all = stc_size_multiply(stc_max(options->ranks, 1) * stc_max(options->replicas, 1),
                                    (int64_t)r.tp * r.cp);
    STC_REQUIRE(all <= MOST_RANKS, "%s needs more than the %s ranks that a run may have",
                name_axes(&r, options->ranks, options->replicas).text,
                stc_format_count(MOST_RANKS).text);
    if (started)
        return fit_world(&r);
    if (!options->ranks != !options->replicas)
        *(options->ranks ? &options->replicas : &options->ranks) = 1;
    return STC_OK;
}

bool stc_chooses_tp_or_cp(const stc_trainer_options *options, const stc_model *model, int started) {
    return started > 1 && !options->replicas && !is_fixed(options) &&
           !(options->tensor_parallel && options->context_parallel) &&
           stc_model_has_placements(model);
}

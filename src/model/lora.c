#include "model/lora.h"

#include <stagecoach/ops.h>

#include "model/model.h"
#include "ops/ops.h"
#include "ops/storage/decode.h"

#include <math.h>
#include <string.h>

// ---- Declaring ----

const stc_lora *stc_model_lora(const stc_model *model, stc_parameter weight) {
    if (!stc_model_parameter(model, weight))
        return NULL;
    for (int i = 0; i < model->loras.count; i++)
        if (stc_parameter_number(model->loras.items[i].weight) == stc_parameter_number(weight))
            return &model->loras.items[i];
    return NULL;
}

static stc_status check_options(const stc_parameter_info *info, stc_lora_options options) {
    STC_REQUIRE(info->type.axes == 2 && !info->options.buffer,
                "'%s' is a %s of %s, and only a linear layer's matrix takes LoRA", info->name,
                info->options.buffer ? "buffer" : "parameter", stc_type_describe(info->type).text);
    STC_REQUIRE(options.rank >= 1 && options.rank <= STC_MAX_LORA_RANK,
                "the LoRA of '%s' needs a rank from 1 to %d, not %d", info->name, STC_MAX_LORA_RANK,
                options.rank);
    STC_REQUIRE(options.alpha >= 0 && isfinite(options.alpha),
                "the LoRA of '%s' needs a finite alpha above 0, not %g", info->name, options.alpha);
    STC_REQUIRE(options.dropout >= 0 && options.dropout < 1,
                "the LoRA of '%s' needs a dropout from 0 to below 1, not %g", info->name,
                options.dropout);
    return STC_OK;
}

// It joins the weight's optimizer group, and its unit.
static stc_parameter add_matrix(stc_model *model, stc_parameter weight, char letter, int64_t rows,
                                int64_t columns, double deviation,
                                stc_parameter_placement placement) {
    static const char suffix[] = ".weight";
    stc_parameter_info info = *stc_model_parameter(model, weight);
    int stem = (int)strlen(info.name) - (int)strlen(suffix);
    if (stem < 0 || strcmp(info.name + stem, suffix) != 0)
        stem += (int)strlen(suffix);
    stc_parameter_options options = {.deviation = deviation,
                                     .optional = true,
                                     .group = info.options.group,
                                     .placement = placement};
    stc_parameter matrix =
        stc_model_add_parameter(model, STC_TYPE(info.type.dtype, rows, columns), options,
                                "%.*s.lora_%c%s", stem, info.name, letter, suffix);
    if (matrix.id)
        model->hand_units.items[stc_parameter_number(matrix) - 1] =
            model->hand_units.items[stc_parameter_number(weight) - 1];
    return matrix;
}

// The matrix that shares the weight's divided axis is divided alike, and the other is whole.
static stc_parameter_placement placement_of_factor(stc_parameter_placement weight, int shared,
                                                   int own) {
    if (weight.axis != shared || (weight.padded && own != 0))
        return (stc_parameter_placement){0};
    weight.axis = own;
    return weight;
}

static stc_status add_lora(stc_model *model, stc_parameter weight, stc_lora_options options) {
    STC_TRY(stc_status_wrap(stc_model_resolve(model, &weight), "stc_model_add_lora"));
    weight.id += model->tag;
    const stc_parameter_info *info = stc_model_parameter(model, weight);
    STC_TRY(check_options(info, options));
    STC_REQUIRE(!stc_model_lora(model, weight), "'%s' has LoRA already", info->name);
    int64_t in = info->type.shape[!options.in_out], out = info->type.shape[options.in_out];
    stc_lora lora = {.weight = weight,
                     .scale = options.alpha > 0 ? options.alpha / options.rank : 2,
                     .dropout = options.dropout,
                     .in_out = options.in_out};
    stc_parameter_placement placement = info->options.placement;
    lora.a = add_matrix(model, weight, 'A', options.rank, in, 1 / sqrt(3 * (double)in),
                        placement_of_factor(placement, !options.in_out, 1));
    lora.b = add_matrix(model, weight, 'B', out, options.rank, 0,
                        placement_of_factor(placement, options.in_out, 0));
    if (!lora.a.id || !lora.b.id)
        return STC_OK; // the model has the error
    stc_model_freeze(model, weight);
    return STC_PUSH(&model->heap, &model->loras, lora) ? STC_OK : stc_out_of_memory();
}

void stc_model_add_lora(stc_model *model, stc_parameter weight, stc_lora_options options) {
    stc_keep_first(&model->error, add_lora(model, weight, options));
}

// ---- In a layer ----

static const stc_lora *lora_of(const stc_scope *scope, stc_value value) {
    value = stc_undecoded(scope->graph, value); // each reader of a stored weight decodes its own
    for (int i = 0; i < scope->adapted.count; i++)
        if (scope->adapted.items[i].value.id == value.id)
            return stc_model_lora(scope->compiler->options->model,
                                  (stc_parameter){scope->adapted.items[i].index});
    return NULL;
}

static const char *name_of(const stc_scope *scope, const stc_lora *lora) {
    return stc_model_parameter(scope->compiler->options->model, lora->weight)->name;
}

// The scale meets x A^T, which is the smallest value on the way.
static stc_value add_low_rank_term(stc_graph *graph, stc_value x, stc_value weight, bool in_out,
                                   stc_value residual) {
    const stc_lora *lora = graph->scope && !graph->backward ? lora_of(graph->scope, weight) : NULL;
    if (!lora)
        return residual;
    if (lora->in_out != in_out)
        return stc_graph_fail(graph, "it gives '%s' to %s, so its LoRA needs in_out to be %s",
                              name_of(graph->scope, lora), in_out ? "stc_matmul" : "stc_linear",
                              in_out ? "true" : "false");
    x = stc_dropout(graph, x, lora->dropout);
    stc_value h = stc_linear(graph, x, stc_use(graph, lora->a), STC_ABSENT);
    if (lora->scale != 1)
        h = stc_scale(graph, h, lora->scale);
    stc_value b = stc_use(graph, lora->b);
    return residual.id ? stc_linear_add(graph, h, b, STC_ABSENT, residual)
                       : stc_linear(graph, h, b, STC_ABSENT);
}

stc_value stc_lora_note_use(stc_scope *scope, stc_parameter parameter, stc_value value) {
    if (value.id && stc_model_lora(scope->compiler->options->model, parameter)) {
        STC_PUSH(&scope->compiler->heap, &scope->adapted,
                 (stc_graph_argument){stc_parameter_number(parameter),
                                      stc_undecoded(scope->graph, value)});
        scope->graph->add_lora = add_low_rank_term;
    }
    return value;
}

static void refuse_use(stc_scope *scope, stc_value value, const char *reader) {
    const stc_lora *lora = lora_of(scope, value);
    if (lora)
        stc_graph_fail(scope->graph,
                       "it gives '%s' to %s, which would miss its LoRA; only the weight of "
                       "stc_linear or stc_matmul can have that",
                       name_of(scope, lora), reader);
}

void stc_lora_check_uses(stc_scope *scope) {
    if (!scope->adapted.count)
        return;
    for (int n = 0; n < scope->graph->nodes.count; n++) {
        const stc_node *node = &scope->graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++)
            if (node->op != &stc_op_decode && (i != 1 || node->op != &stc_op_linear_add))
                refuse_use(scope, node->inputs[i], node->op->name);
    }
    for (int i = 0; i < scope->compiler->passed_values.count; i++)
        if (scope->compiler->passed_values.items[i].layer == scope->layer)
            refuse_use(scope, scope->compiler->passed_values.items[i].value, "a later layer");
}

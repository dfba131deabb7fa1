// The weights of a base and its adapter, as sources that read a range at a time.
#include "models/adapter/adapter.h"

#include "models/families/parts.h"

#include <stagecoach/random.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static stc_status read_from(const stc_weight_source *source, const stc_parameter_info *info,
                            int64_t first, int64_t count, float *out_values) {
    return source->read(source->context, info, first, count, out_values);
}

// What a range of a table has in common with one of its rows.
typedef struct overlap {
    int64_t column; // the first
    int64_t at;     // its place in the range
    int64_t count;  // 0 or less for nothing
} overlap;

static overlap overlap_with_row(int64_t first, int64_t count, int64_t width, int64_t row) {
    int64_t start = first > row * width ? first : row * width;
    return (overlap){start - row * width, start - first,
                     smaller(first + count, (row + 1) * width) - start};
}

static stc_name rows_name(const stc_adaptation *table) {
    stc_name name;
    snprintf(name.text, sizeof name.text, "%.80s." STC_TRAINED_ROWS,
             stc_module_of(table->name.text).text);
    return name;
}

static const stc_parameter_info *find_rows(const stc_model *model, const stc_adaptation *table) {
    return stc_model_parameter(model, stc_model_find_parameter(model, rows_name(table).text));
}

// ---- The base ----

// They are those that a trainer with that seed would draw.
static stc_status draw(void *context, const stc_parameter_info *info, int64_t first, int64_t count,
                       void *out_data) {
    const stc_adapter *adapter = context;
    float *values = out_data;
    stc_random_normals(stc_random_derive_name(adapter->seed, info->name), (uint64_t)first, count,
                       values);
    for (int64_t at = 0; at < count; at++)
        values[at] = (float)(info->options.mean + info->options.deviation * values[at]);
    return STC_OK;
}

stc_weight_source stc_drawn_weights(stc_adapter *adapter) {
    return (stc_weight_source){draw, .context = adapter};
}

bool stc_base_has(const stc_adapter *adapter, const stc_parameter_info *info) {
    return !adapter->base.has || adapter->base.has(adapter->base.context, info);
}

// A head that the adapter has untied is stored under its embedding's name.
static const char *name_in_base(const stc_adapter *adapter, const char *name) {
    for (const char *const *alias = adapter->architecture->aliases; adapter->unties && *alias;
         alias += 2)
        for (int index = 0; strcmp(alias[1], name) == 0 && index < adapter->count; index++)
            if (stc_has_ending(adapter->adaptations[index].name.text, alias[0]))
                return adapter->adaptations[index].name.text;
    return name;
}

// It leaves out the rows of tokens that the base lacks.
static stc_status read_base(const stc_adapter *adapter, stc_parameter_info info, int64_t first,
                            int64_t count, float *out_values) {
    if (stc_ends_with_any(info.name, adapter->architecture->token_suffixes)) {
        info.name = name_in_base(adapter, info.name);
        info.type.shape[0] = adapter->base_vocabulary;
        count = smaller(count, stc_type_elements(info.type) - first);
    }
    return count > 0 ? read_from(&adapter->base, &info, first, count, out_values) : STC_OK;
}

static stc_status read_unmerged(void *context, const stc_parameter_info *info, int64_t first,
                                int64_t count, void *out_data) {
    const stc_adapter *adapter = context;
    const stc_adaptation *of = stc_adaptation_of(adapter, info->name);
    if (of && of->is_trained && adapter->trained.read)
        return read_from(&adapter->trained, info, first, count, out_data);
    STC_TRY(of && of->is_whole && !of->is_trained
                ? stc_peft_read(context, info, first, count, out_data)
                : read_base(adapter, *info, first, count, out_data));
    for (int index = 0; of && index < of->loaded_count; index++) {
        int64_t width = info->type.shape[1];
        overlap common = overlap_with_row(first, count, width, of->tokens[index]);
        if (common.count > 0)
            memcpy((float *)out_data + common.at, of->loaded_rows + index * width + common.column,
                   (size_t)common.count * sizeof(float));
    }
    return STC_OK;
}

static bool has_weights(void *context, const stc_parameter_info *info) {
    const stc_adapter *adapter = context;
    return !info->options.optional || adapter->trained.read ||
           (stc_adaptation_of(adapter, info->name) && stc_base_has(adapter, info));
}

stc_weight_source stc_unmerged_weights(stc_adapter *adapter) {
    return (stc_weight_source){read_unmerged, .context = adapter, .has = has_weights};
}

stc_status stc_load_trained_rows(stc_language_model *opened) {
    const stc_adapter *adapter = opened->adapter;
    for (stc_adaptation *each = adapter->adaptations; each < adapter->adaptations + adapter->count;
         each++) {
        if (!each->loaded_count)
            continue;
        const stc_parameter_info *rows = find_rows(opened->model, each);
        int64_t elements = stc_type_elements(rows->type);
        each->loaded_rows = calloc((size_t)elements, sizeof(float));
        if (!each->loaded_rows)
            return stc_out_of_memory();
        STC_TRY(read_from(&adapter->trained, rows, 0, elements, each->loaded_rows));
    }
    return STC_OK;
}

// ---- The model that runs ----

// parts.h draws a table with its selector.
static stc_status read_with_selector(const stc_adapter *adapter, const stc_adaptation *table,
                                     stc_parameter_info info, int64_t first, int64_t count,
                                     float *out_values) {
    int64_t wide = info.type.shape[1];
    int64_t width = info.type.shape[1] -= stc_selector_columns(table->token_count);
    memset(out_values, 0, (size_t)count * sizeof *out_values);
    for (int64_t row = first / wide; row * wide < first + count; row++) {
        overlap part = overlap_with_row(first, count, wide, row);
        int slot = 0;
        while (slot < table->token_count && table->tokens[slot] != row)
            slot++;
        int64_t one = width + slot - part.column;
        if (slot < table->token_count && one >= 0 && one < part.count)
            out_values[part.at + one] = 1;
        if (slot == table->token_count && part.column < width)
            STC_TRY(read_from(&adapter->unmerged, &info, row * width + part.column,
                              smaller(part.count, width - part.column), out_values + part.at));
    }
    return STC_OK;
}

static stc_status read_rows(const stc_adapter *adapter, const stc_adaptation *table,
                            const stc_parameter_info *rows, int64_t first, int64_t count,
                            float *out_values) {
    int64_t width = rows->type.shape[1];
    stc_parameter_info info = {table->name.text, STC_TYPE(STC_F32, adapter->vocabulary, width),
                               rows->options};
    for (int64_t slot = first / width; slot * width < first + count; slot++) {
        overlap part = overlap_with_row(first, count, width, slot);
        STC_TRY(read_from(&adapter->unmerged, &info, table->tokens[slot] * width + part.column,
                          part.count, out_values + part.at));
    }
    return STC_OK;
}

static stc_status read_applied(void *context, const stc_parameter_info *info, int64_t first,
                               int64_t count, void *out_data) {
    const stc_adapter *adapter = context;
    const stc_adaptation *of = stc_adaptation_of(adapter, info->name);
    bool is_lora = info->options.optional && !of;
    if (is_lora && !adapter->trained.read)
        return stc_fail(STC_INVALID, "a new adapter has no %s until a trainer draws it",
                        info->name);
    if (is_lora)
        return read_from(&adapter->trained, info, first, count, out_data);
    if (stc_has_ending(info->name, STC_TRAINED_ROWS)) {
        stc_name module = stc_module_of(stc_module_of(info->name).text);
        return read_rows(adapter, stc_adaptation_of_module(adapter, module.text), info, first,
                         count, out_data);
    }
    return of && of->token_count ? read_with_selector(adapter, of, *info, first, count, out_data)
                                 : read_from(&adapter->unmerged, info, first, count, out_data);
}

stc_weight_source stc_applied_weights(stc_adapter *adapter) {
    return (stc_weight_source){read_applied, .context = adapter, .has = has_weights};
}

// ---- The merged model ----

static stc_status read_frozen_rows(const stc_merge *merge, const stc_parameter_info *info,
                                   int64_t first, int64_t count, float *out_values) {
    const stc_model *model = merge->applied.model;
    const stc_weight_source *unmerged = &merge->language_model->adapter->unmerged;
    if (!unmerged->read)
        return stc_fail(STC_INVALID, "the base was opened without its %s", info->name);
    STC_TRY(read_from(unmerged, info, first, count, out_values));
    return stc_storage_round(
        stc_model_parameter(model, stc_model_find_parameter(model, info->name))->options.storage,
        out_values, count);
}

static stc_status read_merged(void *context, const stc_parameter_info *info, int64_t first,
                              int64_t count, void *out_data) {
    const stc_merge *merge = context;
    const stc_adaptation *of = stc_adaptation_of(merge->language_model->adapter, info->name);
    if (!of || !of->token_count) {
        stc_weight_source source = stc_lora_merge(&merge->applied);
        return read_from(&source, info, first, count, out_data);
    }
    STC_TRY(stc_weight_source_settle(&merge->applied.source,
                                     read_frozen_rows(merge, info, first, count, out_data)));
    int64_t width = info->type.shape[1];
    for (int slot = 0; slot < of->token_count; slot++) {
        overlap common = overlap_with_row(first, count, width, of->tokens[slot]);
        if (common.count > 0)
            STC_TRY(read_from(&merge->applied.source, find_rows(merge->applied.model, of),
                              slot * width + common.column, common.count,
                              (float *)out_data + common.at));
    }
    return STC_OK;
}

stc_weight_source stc_merged_weights(const stc_merge *merge) {
    return (stc_weight_source){read_merged, (void *)merge, .inner = &merge->applied.source};
}

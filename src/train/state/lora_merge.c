// Weights with their LoRA folded in, a range at a time.
#include <stagecoach/lora.h>
#include <stagecoach/state.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "ops/storage/blocks.h"

#include <string.h>

// The update is left (rows, rank) times right (rank, columns). For a weight that is (in, out) those
// are the transposes of A and B.
typedef struct merge {
    const stc_adapted_weights *adapted;
    const stc_parameter_info *info;
    const stc_lora *lora;
    int64_t rank;
    float *weights, *left, *right, *update;
} merge;

static stc_status read_range(const merge *m, const stc_parameter_info *info, int64_t first,
                             int64_t count, float *out_values) {
    return m->adapted->source.read(m->adapted->source.context, info, first, count, out_values);
}

// It goes by way of `update`.
static stc_status read_factor(const merge *m, stc_parameter matrix, float *out_values) {
    const stc_parameter_info *info = stc_model_parameter(m->adapted->model, matrix);
    int64_t rows = info->type.shape[0], columns = info->type.shape[1];
    if (!m->lora->in_out)
        return read_range(m, info, 0, rows * columns, out_values);
    STC_TRY(read_range(m, info, 0, rows * columns, m->update));
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            out_values[column * rows + row] = m->update[row * columns + column];
    return STC_OK;
}

static stc_status add_update(const merge *m, int64_t first, int64_t count, float *values) {
    STC_TRY(read_factor(m, m->lora->in_out ? m->lora->a : m->lora->b, m->left));
    STC_TRY(read_factor(m, m->lora->in_out ? m->lora->b : m->lora->a, m->right));
    int64_t columns = m->info->type.shape[1];
    for (int64_t done = 0, some = 0; done < count; done += some) {
        int64_t row = (first + done) / columns, column = (first + done) % columns;
        some = stc_min(count - done, columns - column);
        memset(m->update, 0, (size_t)some * sizeof *m->update);
        for (int64_t k = 0; k < m->rank; k++) {
            float factor = m->left[row * m->rank + k];
            for (int64_t i = 0; i < some; i++)
                m->update[i] += factor * m->right[k * columns + column + i];
        }
        for (int64_t i = 0; i < some; i++)
            values[done + i] += (float)m->lora->scale * m->update[i];
    }
    return STC_OK;
}

// `blocks` is the range, widened to whole blocks of a storage format.
static stc_status merge_range(const merge *m, stc_shard blocks, stc_shard range, float *values) {
    STC_TRY(read_range(m, m->info, blocks.first, blocks.count, m->weights));
    STC_TRY(stc_status_wrap(stc_storage_round(m->info->options.storage, m->weights, blocks.count),
                            "%s", m->info->name));
    memcpy(values, m->weights + (range.first - blocks.first), (size_t)range.count * sizeof *values);
    return m->lora ? add_update(m, range.first, range.count, values) : STC_OK;
}

static stc_status read_merged(void *context, const stc_parameter_info *wanted, int64_t first,
                              int64_t count, void *out_data) {
    const stc_adapted_weights *adapted = context;
    stc_parameter weight = stc_model_find_parameter(adapted->model, wanted->name);
    merge m = {adapted, stc_model_parameter(adapted->model, weight),
               .lora = stc_model_lora(adapted->model, weight)};
    STC_REQUIRE(m.info && stc_type_equal(m.info->type, wanted->type),
                "the model with LoRA has no parameter '%s' of %s", wanted->name,
                stc_type_describe(wanted->type).text);
    if (!m.lora && m.info->options.storage == STC_STORAGE_DECLARED)
        return read_range(&m, m.info, first, count, out_data);
    STC_REQUIRE(m.info->type.dtype == STC_F32, "'%s' is %s, and only f32 weights can be merged",
                m.info->name, stc_type_describe(m.info->type).text);

    int64_t start = first - first % STC_QUANTIZED_BLOCK;
    int64_t end =
        stc_min(stc_round_up(first + count, STC_QUANTIZED_BLOCK), stc_type_elements(m.info->type));
    STC_REQUIRE(first >= 0 && count >= 0 && first + count <= end, "'%s' has no such range",
                m.info->name);
    m.rank = m.lora ? stc_model_parameter(adapted->model, m.lora->a)->type.shape[0] : 0;
    int64_t factor = m.lora ? m.rank * stc_max(m.info->type.shape[0], m.info->type.shape[1]) : 0;
    m.left = stc_allocate(3 * factor + end - start, sizeof(float));
    stc_status status =
        stc_weight_source_settle(&adapted->source, m.left ? STC_OK : stc_out_of_memory());
    if (m.left && !status) {
        m.right = m.left + factor;
        m.update = m.right + factor;
        m.weights = m.update + factor;
        status =
            merge_range(&m, (stc_shard){start, end - start}, (stc_shard){first, count}, out_data);
    }
    stc_free(m.left);
    return status;
}

stc_weight_source stc_lora_merge(const stc_adapted_weights *adapted) {
    return (stc_weight_source){
        .read = read_merged, .context = (void *)adapted, .inner = &adapted->source};
}

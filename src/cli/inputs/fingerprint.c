#include "cli/inputs/fingerprint.h"

#include "cli/output/string_buffer.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <inttypes.h>
#include <stdlib.h>

enum { SAMPLED_WEIGHTS = 256 };

// ---- The model ----

stc_status fingerprint_describe_model(FILE *lines, const void *language_model) {
    const stc_language_model *model = language_model;
    STC_TRY(stc_config_print(model->config, lines));
    fprintf(lines, "%s weights\n", model->weights.read ? "loaded" : "fresh");
    for (stc_parameter each = {1}; model->weights.read && stc_model_parameter(model->model, each);
         each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model->model, each);
        if (info->options.transient ||
            (model->weights.has && !model->weights.has(model->weights.context, info)))
            continue;
        int64_t count = stc_type_elements(info->type);
        count = count < SAMPLED_WEIGHTS ? count : SAMPLED_WEIGHTS;
        float weights[SAMPLED_WEIGHTS] = {0};
        STC_TRY(model->weights.read(model->weights.context, info, 0, count, weights));
        fprintf(lines, "%s with digest %016" PRIx64 "\n", info->name,
                (uint64_t)XXH3_64bits(weights, sizeof weights));
    }
    return STC_OK;
}

stc_status fingerprint_model(const stc_language_model *model, uint64_t *out_digest) {
    string_buffer lines;
    stc_status status = string_buffer_print(fingerprint_describe_model, model, &lines);
    if (!status)
        *out_digest = XXH3_64bits(lines.text, lines.size);
    free(lines.text);
    return status;
}

// ---- The data ----

static bool keep_going(void *context) {
    return !((data_digest *)context)->must_stop;
}

static void *work_out(void *context) {
    data_digest *digest = context;
    uint64_t value = 0;
    digest->status = digest->reads_all
                         ? stc_dataset_fingerprint_all(digest->dataset, keep_going, digest, &value)
                         : stc_dataset_fingerprint(digest->dataset, &value);
    digest->value = digest->status ? 0 : value;
    return NULL;
}

// Without a thread, the work is done here and now.
void fingerprint_begin_data(data_digest *digest, const stc_dataset *dataset, bool reads_all) {
    digest->dataset = dataset;
    digest->reads_all = reads_all;
    if (pthread_create(&digest->thread, NULL, work_out, digest) == 0)
        return;
    work_out(digest);
    digest->dataset = NULL;
}

stc_status fingerprint_await_data(data_digest *digest) {
    if (digest->dataset)
        pthread_join(digest->thread, NULL);
    digest->dataset = NULL;
    return stc_status_copy(digest->status);
}

void fingerprint_end_data(data_digest *digest) {
    digest->must_stop = true;
    stc_status_free(fingerprint_await_data(digest));
    stc_status_free(digest->status);
    digest->status = STC_OK;
}

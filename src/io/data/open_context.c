#include "io/data/open_context.h"

#include "base/integer.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { LEAST_BYTES_FOR_A_THREAD = 16 << 10, FEW_THREADS = 4 };

stc_status stc_open_context_begin(stc_open_context *context, stc_names paths) {
    for (int index = 0; index < paths.count; index++) {
        struct stat facts;
        context->total_bytes += stat(paths.items[index], &facts) ? 0 : facts.st_size;
    }
    int64_t busy = stc_max(context->total_bytes / LEAST_BYTES_FOR_A_THREAD, FEW_THREADS);
    stc_pool_options threads = {.threads = (int)stc_min(context->options->threads, busy)};
    return stc_pool_create(&threads, &context->pool);
}

stc_status stc_check_row_length(const stc_dataset_options *options, int64_t needed, int64_t limit) {
    STC_REQUIRE(needed <= limit || options->overlong != STC_OVERLONG_ERROR,
                "the record needs a row of %" PRId64 " tokens, but a row has at most %" PRId64
                "; allow longer rows, or have overlong records cut or dropped",
                needed, limit);
    return STC_OK;
}

stc_status stc_report_reading(const stc_open_context *context, int64_t offset) {
    const stc_dataset_options *options = context->options;
    if (!options->progress ||
        options->progress(options->context, context->bytes_before + offset, context->total_bytes))
        return STC_OK;
    return stc_fail(STC_FAILED, "reading the data was stopped");
}

stc_status stc_need_tokenizer(const stc_dataset_options *options, const char *what) {
    STC_REQUIRE(options->tokenizer, "%s needs a tokenizer, but %s", what,
                options->why_no_tokenizer ? options->why_no_tokenizer : "none was given");
    return STC_OK;
}

stc_status stc_check_vocabulary(const stc_dataset_options *options, const int32_t *ids,
                                int64_t count) {
    for (int64_t at = 0; at < count; at++)
        STC_REQUIRE((uint32_t)ids[at] < options->vocabulary,
                    "token %" PRIu32 " is outside the model's vocabulary of %" PRId64
                    "; use the tokenizer that goes with the model, or a larger vocab_size",
                    (uint32_t)ids[at], options->vocabulary);
    return STC_OK;
}

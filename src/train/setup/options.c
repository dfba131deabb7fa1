#include "train/setup/options.h"

#include "base/integer.h"
#include "base/status.h"
#include "collectives/group.h"
#include "model/mixed_precision.h"
#include "pipe/schedule/schedule.h"

#include <inttypes.h>
#include <math.h>

enum {
    MOST = 4096,
    ALL_OFFLOADS = STC_OFFLOAD_ACTIVATIONS | STC_OFFLOAD_OPTIMIZER | STC_OFFLOAD_PARAMETERS
};

static void fill_in_defaults(stc_trainer_options *options) {
    options->variants = options->variants ? options->variants : 1;
    options->first_step = options->first_step ? options->first_step : 1;
    options->micro_batch_rows = options->micro_batch_rows ? options->micro_batch_rows : 1;
    options->timeout = options->timeout != 0 ? options->timeout : STC_DEFAULT_TIMEOUT;
    if (!options->ranks && options->scheduler && options->scheduler->fixed)
        options->ranks = options->scheduler->fixed->ranks;
}

static stc_status check_counts(const stc_trainer_options *options) {
    const struct {
        const char *name;
        int64_t value;
        int64_t most;
    } counts[] = {
        {"micro_batch_rows", options->micro_batch_rows, STC_TOO_MANY},
        {"first_step", options->first_step, STC_TOO_MANY},
        {"memory_limit", options->memory_limit, INT64_MAX},
        {"recorded_steps", options->recorded_steps, STC_TOO_MANY},
        {"reserved_bytes", options->reserved_bytes, STC_TOO_MANY},
        {"ranks", options->ranks, STC_MAX_STAGES},
        {"replicas", options->replicas, MOST},
        {"tensor_parallel", options->tensor_parallel, MOST},
        {"context_parallel", options->context_parallel, MOST},
        {"threads", options->threads, MOST},
        {"gpu_count", options->gpu_count, MOST},
        {"variants", options->variants, MOST},
        {"group_count", options->group_count, MOST},
        {"offload", options->offload, ALL_OFFLOADS},
        {"the scheduler's stages_per_rank",
         options->scheduler ? options->scheduler->stages_per_rank : 0, STC_MAX_STAGES},
    };
    for (int i = 0; i < STC_COUNT(counts); i++)
        STC_REQUIRE(counts[i].value >= 0 && counts[i].value <= counts[i].most,
                    "%s is %" PRId64 "; it must be from 1 to %" PRId64 ", or 0 for the default",
                    counts[i].name, counts[i].value, counts[i].most);
    return STC_OK;
}

static stc_status check_padding_free(const stc_trainer_options *options) {
    const stc_row_statistics *rows = &options->row_statistics;
    const double figures[] = {
        rows->mean_length,        rows->length_deviation,       rows->mean_targets,
        rows->usual_length,       (double)rows->most_documents, rows->document_length,
        rows->mean_source_length, rows->source_deviation};
    for (int i = 0; i < STC_COUNT(figures); i++)
        STC_REQUIRE(figures[i] >= 0 && figures[i] <= INT32_MAX,
                    "row_statistics has %g; its figures must be from 0 to %d", figures[i],
                    INT32_MAX);
    STC_REQUIRE(options->most_evaluated_documents >= 0 &&
                    options->most_evaluated_documents <= INT32_MAX,
                "most_evaluated_documents is %" PRId64 ", and must be from 0 to %d",
                options->most_evaluated_documents, INT32_MAX);
    STC_REQUIRE(options->row_lengths || !options->padding_free,
                "padding_free needs to know where rows end; name their tensor in row_lengths");
    STC_REQUIRE(options->padding_free || !options->balance_micro_batches,
                "balance_micro_batches needs padding_free");
    return STC_OK;
}

stc_status stc_resolve_options(stc_trainer_options *options) {
    fill_in_defaults(options);
    STC_TRY(check_counts(options));
    STC_TRY(check_padding_free(options));
    STC_REQUIRE(options->gpus || !options->gpu_count, "gpu_count is %d, but there is no list",
                options->gpu_count);
    STC_REQUIRE(!options->scheduler || options->scheduler->name, "the scheduler needs a name");
    STC_REQUIRE((unsigned)options->balance <= STC_BALANCE_MEMORY, "%d is no kind of balance",
                (int)options->balance);
    STC_REQUIRE(stc_recompute_name(options->recompute), "%d is not a recompute mode",
                (int)options->recompute);
    STC_REQUIRE(options->timeout > 0 && isfinite(options->timeout),
                "timeout is %g; it must be a positive number of seconds", options->timeout);
    return stc_precision_resolve(&options->precision);
}

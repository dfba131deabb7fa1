#include "planner/partitioning.h"

#include "base/integer.h"
#include "base/status.h"
#include "planner/layout_check.h"

static int fixed_replicas(const stc_trainer_options *options, int started, int within) {
    if (options->replicas || !started)
        return (int)stc_max(options->replicas, 1);
    int ranks = stc_asked_pipeline_ranks(options);
    return ranks ? started / within / ranks : started == within;
}

void stc_set_partitioning(stc_compiled_model_options *compiled, const stc_trainer_options *options,
                          int started, int tp, int cp) {
    int dp = fixed_replicas(options, started, tp * cp);
    compiled->partitioning = (stc_partitioning){
        dp, cp, tp, options->sharding.exact ? stc_model_exact_slices(compiled->model) : 1};
    compiled->casts_frozen = (dp > 1 || cp > 1) && options->sharding.strategy != STC_SHARD_NONE;
}

stc_status stc_split_as_asked(stc_batch_splitter *splitter, const stc_trainer_options *options,
                              int started, stc_batch example, const stc_batch_split **out_splits) {
    const stc_model *model = splitter->options.compiled.model;
    stc_layout_wording wording = stc_whole_wording(NULL);
    stc_trainer_options checked = *options;
    checked.ranks = stc_asked_pipeline_ranks(options);
    STC_TRY(stc_check_mesh(&checked, model, started, &wording));
    int tp = (int)stc_max(options->tensor_parallel, 1);
    stc_set_partitioning(&splitter->options.compiled, options, started, tp,
                         (int)stc_max(options->context_parallel, 1));
    STC_TRY(stc_split_example(splitter, options->purpose, options->variants, example, out_splits));
    bool divides = tp == 1 || stc_model_has_placements(model);
    for (int variant = 0; variant < options->variants; variant++)
        divides |= (*out_splits)[variant].full->signature.depends_on_tp;
    STC_REQUIRE(divides,
                "tp is %d, but no parameter of this model declares a placement and no layer uses "
                "that axis, so its ranks would all do the same work; use tp 1",
                tp);
    return STC_OK;
}

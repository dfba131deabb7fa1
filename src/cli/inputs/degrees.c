#include "cli/inputs/degrees.h"

#include "cli/inputs/shapes.h"
#include "cli/options/layout.h"

#include <inttypes.h>

// Only compiling tells whether cp divides the heads. The smallest batch does for that.
static stc_status try_compiling(const engine *e, const settings *s) {
    stc_trainer_options options = {.purpose = STC_EVALUATE,
                                   .device = STC_CPU,
                                   .ranks = 1,
                                   .replicas = 1,
                                   .tensor_parallel = (int)s->tp,
                                   .context_parallel = (int)s->cp,
                                   .threads = 1,
                                   .sharding = {.strategy = STC_SHARD_NONE, .exact = s->exact}};
    settings shortest = *s;
    shortest.seq_len = 1;
    batch_shapes tensors;
    return stc_status_wrap(stc_trainer_fits(e->language_model.model,
                                            shapes_example(e, &shortest, 1, &tensors), &options,
                                            NULL, &(bool){false}),
                           "--cp %" PRId64, s->cp);
}

stc_status degrees_check(const engine *e, const settings *s) {
    if (settings_tp_times_cp(s) == 1)
        return STC_OK;
    STC_TRY(layout_check_degrees(s, e->language_model.model));
    return stc_group_settle(e->world, s->cp > 1 ? try_compiling(e, s) : STC_OK);
}

stc_status degrees_check_before_fetching(const engine *e, settings s,
                                         stc_language_model_options options) {
    if (settings_tp_times_cp(&s) == 1 || options.without_weights || e->resumed.step)
        return STC_OK;
    bool may_fetch = stc_hub_is_name(s.model) || stc_language_model_is_adapter(s.model);
    STC_TRY(stc_group_any(e->world, "opening the model", &may_fetch));
    if (!may_fetch)
        return STC_OK;
    engine shapes = {.world = e->world, .has_no_text = true, .keeps_tokens = e->keeps_tokens};
    options.without_weights = true;
    stc_status status = engine_open(&shapes, &s, options);
    engine_close(&shapes);
    return status;
}

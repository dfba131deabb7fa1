#include "cli/inputs/long_rows.h"

#include "cli/inputs/shapes.h"
#include "cli/output/console.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_HALVINGS = 4 };

static int64_t halved(int64_t length, int halvings) {
    return (length + (1 << halvings) - 1) >> halvings;
}

static bool lies_between(int64_t length, double middle, int64_t usual) {
    return (double)length >= middle && (!usual || length < usual);
}

// Sends the rows above a length alone, and gives whether that may be tried. The micro-batches
// stay as they were. Replicas and cp ranks would reduce their gradients more often,
// which without `exact` would let the layout's memory change the rounding.
static bool halve_usual_length(const engine *e, const settings *s, int halvings,
                               stc_trainer_options *options) {
    stc_row_widths widths = shapes_widths(e, s);
    double mean_source = e->row_statistics.mean_source_length;
    int64_t length = options->usual_row_length = halved(widths.of[0], halvings);
    int64_t source = options->usual_source_length =
        mean_source > 0 ? halved(widths.of[1], halvings) : 0;
    if (!options->sharding.exact && !options->replicas)
        options->replicas = 1;
    if (!options->sharding.exact && !options->context_parallel)
        options->context_parallel = 1;
    return options->purpose == STC_TRAIN && e->ragged &&
           lies_between(length, (double)e->median_row_length, e->usual_row_length) &&
           lies_between(source, mean_source, e->usual_source_length) &&
           (options->sharding.exact || (options->replicas == 1 && options->context_parallel == 1));
}

static stc_status check_fit(const engine *e, const trainer_request *asked, bool *out_fits) {
    return stc_trainer_fits(e->language_model.model, asked->example, &asked->options,
                            asked->cluster, out_fits);
}

// Changes a request that is too large to the longest usual length that fits, or else to the
// shortest that may be tried. A change that makes the run impossible is not made.
static stc_status fit_request(const engine *e, const settings *s, trainer_request *asked,
                              bool *out_fits) {
    STC_TRY(check_fit(e, asked, out_fits));
    for (int halvings = 1; !*out_fits && halvings <= MOST_HALVINGS; halvings++) {
        trainer_request changed = *asked;
        if (!halve_usual_length(e, s, halvings, &changed.options))
            continue;
        stc_status status = check_fit(e, &changed, out_fits);
        if (status) {
            *out_fits = false;
            return stc_status_ignore(status, STC_INVALID);
        }
        *asked = changed;
    }
    return STC_OK;
}

stc_status long_rows_fit(const engine *e, const settings *s, trainer_request asked,
                         bool *out_fits) {
    return fit_request(e, s, &asked, out_fits);
}

static stc_status make_trainer(engine *e, const trainer_request *asked) {
    stc_model *model = e->language_model.model;
    return asked->is_plan ? stc_trainer_plan(model, asked->example, &asked->options, asked->cluster,
                                             &e->trainer)
                          : stc_trainer_create(model, asked->example, &asked->options, &e->trainer);
}

stc_status long_rows_make_trainer(engine *e, const settings *s, trainer_request asked) {
    stc_status refusal = make_trainer(e, &asked);
    if (stc_status_code(refusal) != STC_INVALID || !e->ragged)
        return refusal;
    stc_status_free(fit_request(e, s, &asked, &(bool){false})); // the refusal says what is wrong
    if (asked.options.usual_row_length == e->usual_row_length)
        return refusal;
    stc_status_free(refusal);
    STC_TRY(make_trainer(e, &asked));
    char source[64] = "";
    if (asked.options.usual_source_length)
        snprintf(source, sizeof source, ", or a source of more than %" PRId64 ",",
                 (asked.options.usual_source_length + 7) / 8 * 8);
    console_warn("to fit in memory, a micro-batch with a row of more than %s%s %s through the "
                 "stages alone, which is slower",
                 stc_format_amount((asked.options.usual_row_length + 7) / 8 * 8, "token").text,
                 source, *source ? "may go" : "goes");
    return STC_OK;
}

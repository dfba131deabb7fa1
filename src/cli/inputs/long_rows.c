#include "cli/inputs/long_rows.h"

#include "cli/output/console.h"

// The trainer's shortest length bucket is a sixteenth of the rows' length.
enum { MOST_HALVINGS = 4 };

// Each of these usual lengths is a length bucket anyway, so the padding stays as it was. It is 0
// where most rows would be longer, or where it would save nothing.
static int64_t halved_length(const engine *e, const settings *s, stc_mode purpose, int halvings) {
    int64_t length = (s->seq_len + (1 << halvings) - 1) >> halvings;
    bool helps = purpose == STC_TRAIN && e->ragged && length >= e->median_row_length &&
                 (!e->usual_row_length || length < e->usual_row_length);
    return helps ? length : 0;
}

int64_t long_rows_least_usual_length(const engine *e, const settings *s, stc_mode purpose) {
    for (int halvings = MOST_HALVINGS; halvings > 0; halvings--)
        if (halved_length(e, s, purpose, halvings))
            return halved_length(e, s, purpose, halvings);
    return e->usual_row_length;
}

static stc_status make_trainer(engine *e, const trainer_request *asked) {
    stc_model *model = e->language_model.model;
    return asked->is_plan ? stc_trainer_plan(model, asked->example, &asked->options, asked->cluster,
                                             &e->trainer)
                          : stc_trainer_create(model, asked->example, &asked->options, &e->trainer);
}

static bool is_too_large(const engine *e, const trainer_request *asked) {
    bool fits = true;
    stc_status status = stc_trainer_fits(e->language_model.model, asked->example, &asked->options,
                                         asked->cluster, &fits);
    fits |= status != STC_OK;
    stc_status_free(status);
    return !fits;
}

stc_status long_rows_make_trainer(engine *e, const settings *s, trainer_request asked) {
    stc_mode purpose = asked.options.purpose;
    int64_t least = long_rows_least_usual_length(e, s, purpose),
            *usual = &asked.options.usual_row_length;
    stc_status status = make_trainer(e, &asked);
    if (stc_status_code(status) != STC_INVALID || least == *usual || !is_too_large(e, &asked))
        return status;
    stc_status_free(status);
    int halvings = 0;
    do
        *usual = halved_length(e, s, purpose, ++halvings);
    while (*usual != least && (!*usual || is_too_large(e, &asked)));
    STC_TRY(make_trainer(e, &asked));
    stc_layout layout = stc_trainer_layout(e->trainer);
    bool reduces_more_often = layout.replicas > 1 && !layout.sharding.exact;
    console_warn("to fit in memory, a micro-batch with a row of more than %s goes through the "
                 "stages alone, which is slower%s",
                 stc_format_amount((*usual + 7) / 8 * 8, "token").text,
                 reduces_more_often ? " and, without --exact, can change the last bits" : "");
    return STC_OK;
}

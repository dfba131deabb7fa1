#include "run/options.h"
#include "run/json_values.h"

#include <stagecoach/machine.h>

#include <inttypes.h>
#include <math.h>

enum { DEFAULT_KEEP = 3, DEFAULT_SAVE_SECONDS = 30 * 60 };

static void default_to(const char **text, const char *fallback) {
    if (!*text)
        *text = fallback;
}

static void resolve_wording(stc_run_wording *wording) {
    default_to(&wording->folder, ".folder");
    default_to(&wording->resume, ".resume");
    default_to(&wording->overwrite, ".overwrite");
    default_to(&wording->allow_change, ".allow_change");
    default_to(&wording->trace, ".trace");
    default_to(&wording->steps, ".steps");
    default_to(&wording->learning_rate, "the learning rate");
    default_to(&wording->eval_data, ".eval_data");
    default_to(&wording->eval_every, ".eval_every");
    default_to(&wording->no_checkpoints, ".no_checkpoints");
    default_to(&wording->keep, ".keep");
    default_to(&wording->length, wording->steps);
    default_to(&wording->setting_prefix, "");
    default_to(&wording->save_request, "a request");
    default_to(&wording->unit, "target");
    default_to(&wording->no_targets, "no batch had a target to score");
}

stc_status stc_resolve_run_options(stc_run_options *options) {
    static const char *const model_files[] = {"model.safetensors", NULL};
    const stc_run_wording *wording = &options->wording;
    resolve_wording(&options->wording);
    if (!options->model_files || !options->model_files[0])
        options->model_files = model_files;
    STC_REQUIRE(!options->resume || !options->overwrite,
                "%s goes on with a run and %s replaces it; give one", wording->resume,
                wording->overwrite);
    STC_REQUIRE(options->folder || !options->resume, "%s needs to know which run; add %s",
                wording->resume, wording->folder);
    STC_REQUIRE(!options->folder || *options->folder, "%s is empty; name a folder",
                wording->folder);
    STC_REQUIRE(!options->trace || *options->trace, "%s is empty; name a file", wording->trace);
    return STC_OK;
}

static bool is_set(stc_interval every) {
    return stc_interval_follows_steps(every) || every.seconds > 0;
}

static bool is_valid(stc_interval every) {
    return every.steps >= 0 && every.seconds >= 0 &&
           (every.steps > 0) + (every.seconds > 0) + every.epoch <= 1;
}

static stc_status check_rates(const stc_rate_schedule *rates) {
    STC_REQUIRE(rates->peak >= 0 && rates->minimum >= 0 && isfinite(rates->peak + rates->minimum),
                ".rates has a .peak of %g and a .minimum of %g; each must be at least 0 and finite",
                rates->peak, rates->minimum);
    STC_REQUIRE(rates->warmup_steps >= 0 && rates->total_steps >= 0,
                ".rates has %" PRId64 " .warmup_steps and %" PRId64
                " .total_steps; neither may be negative",
                rates->warmup_steps, rates->total_steps);
    return STC_OK;
}

static stc_status check_listed_options(const char *text) {
    json_t *object = json_object();
    stc_status status =
        object ? stc_json_add_members(object, text, ".options_json") : stc_out_of_memory();
    json_decref(object);
    return status;
}

// Evaluations by the clock would make the model depend on the machine's speed.
static stc_status check_choice_of_step(const stc_loop_options *loop,
                                       const stc_run_wording *wording) {
    STC_REQUIRE(loop->early_stopping_patience >= 0 && loop->early_stopping_threshold >= 0,
                ".early_stopping_patience and .early_stopping_threshold must not be negative");
    STC_REQUIRE(stc_interval_follows_steps(loop->eval_every) ||
                    (!loop->early_stopping_patience && !loop->export_best),
                "%s compares held-out scores; give %s, and %s in steps or epochs",
                loop->early_stopping_patience ? "early stopping" : "exporting the best step",
                wording->eval_data, wording->eval_every);
    STC_REQUIRE(!loop->export_best || !loop->no_checkpoints,
                ".export_best must save the best step; leave out %s", wording->no_checkpoints);
    return STC_OK;
}

static stc_status check_loop(const stc_loop_options *loop, const stc_run_wording *wording) {
    STC_REQUIRE(loop->data.get, "the run has nothing to train on; set .data");
    STC_REQUIRE(loop->eval_batches >= 0 && !loop->eval_batches == !loop->eval_data.get,
                "%s and a positive .eval_batches go together; set both or neither",
                wording->eval_data);
    STC_REQUIRE(loop->eval_batches || !is_set(loop->eval_every),
                ".eval_every has nothing to score; add %s", wording->eval_data);
    STC_REQUIRE(is_valid(loop->save_every) && is_valid(loop->eval_every),
                ".save_every and .eval_every each take a positive count of steps or of seconds, "
                "or .epoch");
    STC_REQUIRE(loop->ends_epoch || !(loop->save_every.epoch || loop->eval_every.epoch),
                "an interval with .epoch needs to know where epochs end; set .ends_epoch");
    STC_REQUIRE(loop->keep >= 0 && loop->time_limit >= 0 && loop->loss_limit >= 0,
                "%s, .time_limit and .loss_limit must not be negative", wording->keep);
    STC_REQUIRE(loop->trace_first >= 0 && loop->trace_last >= loop->trace_first &&
                    !loop->trace_first == !loop->trace_last,
                ".trace_first %" PRId64 " and .trace_last %" PRId64
                " are no range of steps; set both, counted from 1",
                loop->trace_first, loop->trace_last);
    STC_TRY(check_listed_options(loop->options_json));
    STC_TRY(check_choice_of_step(loop, wording));
    return loop->rates ? check_rates(loop->rates) : STC_OK;
}

stc_status stc_resolve_loop_options(stc_loop_options *loop, int64_t first_step,
                                    const stc_run_options *options) {
    STC_TRY(check_loop(loop, &options->wording));
    if (!loop->keep)
        loop->keep = DEFAULT_KEEP;
    if (loop->no_checkpoints)
        loop->save_every = (stc_interval){0};
    else if (!is_set(loop->save_every))
        loop->save_every.seconds = DEFAULT_SAVE_SECONDS;

    if (!options->trace) {
        loop->trace_first = loop->trace_last = 0;
    } else if (!loop->trace_first) { // the first step pays for page faults
        loop->trace_first = first_step + (loop->steps > first_step);
        loop->trace_last = first_step + STC_DEFAULT_TRACED_STEPS;
    }
    return STC_OK;
}

void stc_run_warn(const stc_run_options *options, const char *format, ...) {
    if (stc_group_rank(options->world) != 0)
        return;
    char warning[3 * sizeof(stc_path)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning, sizeof warning, format, arguments);
    va_end(arguments);
    if (options->warn)
        options->warn(options->context, warning);
    else
        fprintf(stderr, "stagecoach: warning: %s\n", warning);
}

bool stc_interval_follows_steps(stc_interval every) {
    return every.steps || every.epoch;
}

bool stc_interval_is_due(const stc_loop_options *loop, stc_interval every, int64_t step,
                         double since) {
    if (every.epoch)
        return loop->ends_epoch(loop->context, step);
    if (every.steps)
        return step % every.steps == 0;
    return every.seconds > 0 && stc_clock_seconds() - since >= every.seconds;
}

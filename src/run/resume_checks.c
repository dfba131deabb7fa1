// The step that a run goes on from, and the checks that the run would still be the same one. Each
// refusal names the setting, both its values, and how to allow the change.
#include "run/run.h"

#include "base/heap.h"
#include "model/batch/batch.h"
#include "optim/parameter_groups.h"
#include "run/checkpoint_metadata.h"
#include "run/json_values.h"
#include "run/options.h"
#include "train/state/resume_checks.h"

#include <stagecoach/random.h>

#include <inttypes.h>
#include <string.h>

// ---- The step ----

static void warn_of_damage(void *options, const char *message) {
    stc_run_warn(options, "%s", message);
}

static stc_status read_resumed_step(stc_run *run) {
    if (!run->resumed)
        return run->is_rank_0 ? stc_run_files_check_never_saved(&run->folder) : STC_OK;
    STC_TRY(stc_metadata_read(run->resumed, &run->state, &run->resumed_settings));
    return run->is_rank_0 ? stc_run_files_model_step(&run->folder, &run->state.model_step) : STC_OK;
}

stc_status stc_find_resumed_step(stc_run *run) {
    stc_group *world = run->options.world;
    stc_find_options find = {
        .world = world, .set_aside = true, .warn = warn_of_damage, .context = &run->options};
    STC_TRY(stc_saved_find(run->folder.checkpoints_path.text, &find, &run->resumed));
    STC_TRY(stc_group_settle(world, read_resumed_step(run)));
    run->state.resumed = run->resumed;
    run->state.saved_step = stc_last_step(run);
    run->state.first_step = stc_last_step(run) + 1;
    return stc_group_maximum(world, "the step of the model", &run->state.model_step);
}

// model/ is ahead of the saved steps if the run went on without saving any, or has lost some.
stc_status stc_run_check_steps(const stc_run *run, int64_t steps) {
    const stc_run_wording *wording = &run->options.wording;
    int64_t taken = stc_last_step(run), model_step = run->state.model_step;
    STC_REQUIRE(steps >= 1, "%s is %" PRId64 ", and a run takes at least 1", wording->steps, steps);
    STC_REQUIRE(steps >= taken,
                "%s would end the run after step %" PRId64 ", but %s has taken %" PRId64
                "; it counts the whole run, so raise it",
                wording->length, steps, run->folder.path.text, taken);
    STC_REQUIRE(steps >= model_step,
                "cannot resume %s: it would end after step %" PRId64 ", but %s holds step %" PRId64
                "; give %s %" PRId64 " or more to take the steps after %" PRId64
                " again, or move that model away",
                run->folder.path.text, steps, run->folder.model_path.text, model_step,
                wording->steps, model_step, taken);
    return STC_OK;
}

// ---- Settings ----

static const char not_set[] = "not set";

stc_status stc_run_check_change(const stc_run *run, const char *name, const char *before,
                                const char *now) {
    const stc_run_wording *wording = &run->options.wording;
    for (const char *const *allowed = run->options.allow_change; allowed && *allowed; allowed++)
        if (strcmp(*allowed, name) == 0)
            return STC_OK;
    return stc_fail(STC_INVALID,
                    "cannot resume %s: %s%s was %s and is now %s, which would change the result; "
                    "put it back, or add %s %s",
                    run->folder.path.text, wording->setting_prefix, name, before, now,
                    wording->allow_change, name);
}

static const char *resumed_setting(const stc_run *run, const char *name) {
    const char *value = json_string_value(json_object_get(run->resumed_settings, name));
    return value ? value : not_set;
}

static stc_status add_setting(stc_run *run, const char *name, const char *text) {
    for (size_t at = 0, size = strlen(name); at < size;) {
        stc_utf8_character character = stc_utf8_first(name + at, size - at);
        STC_REQUIRE(character.text == name + at, "the name of a setting must be UTF-8");
        at += character.consumed;
    }
    json_t *value = text ? stc_json_from_bytes(text) : NULL;
    if (json_object_set_new(run->settings, name, value))
        return stc_out_of_memory();
    if (!run->resumed || json_equal(value, json_object_get(run->resumed_settings, name)))
        return STC_OK;
    return stc_run_check_change(run, name, resumed_setting(run, name), json_string_value(value));
}

stc_status stc_run_check_setting(stc_run *run, const char *name, const char *format, ...) {
    stc_heap heap = {0};
    va_list arguments;
    va_start(arguments, format);
    stc_status status = add_setting(run, name, stc_heap_format(&heap, format, arguments));
    va_end(arguments);
    stc_heap_clear(&heap);
    return stc_group_settle(run->options.world, status);
}

stc_status stc_check_dropped_settings(const stc_run *run) {
    for (void *each = json_object_iter(run->resumed_settings); each;
         each = json_object_iter_next(run->resumed_settings, each)) {
        const char *name = json_object_iter_key(each);
        if (!json_object_get(run->settings, name))
            STC_TRY(stc_run_check_change(run, name, resumed_setting(run, name), not_set));
    }
    return STC_OK;
}

static stc_status check_number(stc_run *run, const char *name, double number) {
    return stc_run_check_setting(run, name, "%s", stc_format_exact(number).text);
}

// ---- The trainer's settings ----

// What belongs to one kind of optimizer is part of its setting, so that one name allows a new kind.
static stc_status check_optimizer(stc_run *run, const stc_optimizer *optimizer) {
    STC_TRY(stc_run_check_setting(run, "optimizer", "%s", stc_optimizer_describe(optimizer).text));
    STC_TRY(check_number(run, "weight_decay", optimizer->weight_decay));
    return check_number(run, "clip", optimizer->clip);
}

static bool is_frozen(stc_parameter_options options, int group) {
    (void)group;
    return options.frozen && !options.buffer;
}

static bool is_in_group(stc_parameter_options options, int group) {
    return options.group == group;
}

// Their count, and a fingerprint of their names that does not depend on their order.
static stc_short_text format_parameters(const stc_model *model,
                                        bool (*is_wanted)(stc_parameter_options, int group),
                                        int group) {
    int64_t count = 0;
    uint64_t fingerprint = 0;
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, each);
        if (is_wanted(info->options, group)) {
            count++;
            fingerprint += stc_random_derive_name(0, info->name);
        }
    }
    stc_short_text words = {"no parameter"};
    if (count)
        snprintf(words.text, sizeof words.text, "%.40s (fingerprint %016" PRIx64 ")",
                 stc_format_amount(count, "parameter").text, fingerprint);
    return words;
}

static stc_status check_parameters(stc_run *run, const stc_model *model,
                                   const stc_trainer_options *options) {
    STC_TRY(
        stc_run_check_setting(run, "frozen", "%s", format_parameters(model, is_frozen, 0).text));
    STC_TRY(stc_run_check_setting(run, "group_count", "%d", options->group_count));
    for (int index = 0; options->groups && index < options->group_count; index++) {
        stc_short_text name;
        snprintf(name.text, sizeof name.text, "groups[%d]", index);
        const stc_optimizer *own = &options->groups[index].optimizer;
        bool has_own = !stc_optimizer_is_missing(own);
        STC_TRY(stc_run_check_setting(
            run, name.text, "%s with rate_factor %s and weight_decay %s%s%s",
            format_parameters(model, is_in_group, index + 1).text,
            stc_format_exact(options->groups[index].rate_factor).text,
            stc_format_exact(options->groups[index].weight_decay).text, has_own ? ", under " : "",
            has_own ? stc_optimizer_describe(own).text : ""));
    }
    return STC_OK;
}

static stc_status check_example(stc_run *run, stc_batch example) {
    for (int index = 0; example.tensors && index < example.count; index++) {
        const stc_batch_tensor *tensor = &example.tensors[index];
        stc_short_text name;
        snprintf(name.text, sizeof name.text, "batch.%s", tensor->name ? tensor->name : "");
        STC_TRY(stc_run_check_setting(run, name.text, "%s", stc_type_describe(tensor->type).text));
    }
    return STC_OK;
}

static stc_type_text format_dtype(stc_dtype dtype) {
    stc_type_text type = stc_type_describe(STC_SCALAR(dtype));
    type.text[strcspn(type.text, "[")] = '\0';
    return type;
}

// `mean_targets` is left out, since it serves only the estimate.
static stc_status check_padding_free(stc_run *run, const stc_trainer_options *options) {
    const stc_row_statistics *rows = &options->row_statistics;
    STC_TRY(stc_run_check_setting(run, "padding_free", "%s",
                                  options->balance_micro_batches ? "balanced" : "in order"));
    return stc_run_check_setting(
        run, "row_statistics",
        "mean_length %s, usual_length %s, length_deviation %s, document_length %s and "
        "most_documents %" PRId64,
        stc_format_exact(rows->mean_length).text, stc_format_exact(rows->usual_length).text,
        stc_format_exact(rows->length_deviation).text, stc_format_exact(rows->document_length).text,
        rows->most_documents);
}

// Their ratio gives the shapes of the micro-batches.
static stc_status check_source_statistics(stc_run *run, const stc_row_statistics *rows) {
    return stc_run_check_setting(run, "row_statistics", "mean_length %s and mean_source_length %s",
                                 stc_format_exact(rows->mean_length).text,
                                 stc_format_exact(rows->mean_source_length).text);
}

static stc_status check_trainer_options(stc_run *run, const stc_trainer_options *options) {
    const stc_precision *precision = &options->precision;
    STC_TRY(stc_run_check_setting(run, "seed", "%" PRIu64, options->seed));
    STC_TRY(stc_run_check_setting(run, "micro_batch_rows", "%" PRId64,
                                  options->micro_batch_rows ? options->micro_batch_rows : 1));
    if (options->usual_row_length)
        STC_TRY(
            stc_run_check_setting(run, "usual_row_length", "%" PRId64, options->usual_row_length));
    if (options->usual_source_length)
        STC_TRY(stc_run_check_setting(run, "usual_source_length", "%" PRId64,
                                      options->usual_source_length));
    if (options->padding_free)
        STC_TRY(check_padding_free(run, options));
    else if (options->row_statistics.mean_source_length > 0)
        STC_TRY(check_source_statistics(run, &options->row_statistics));
    STC_TRY(stc_run_check_setting(run, "precision", "%s parameters, %s reduction and %s buffers",
                                  format_dtype(precision->parameters).text,
                                  format_dtype(precision->reduction).text,
                                  format_dtype(precision->buffers).text));
    return check_optimizer(run, &options->optimizer);
}

stc_status stc_run_create_trainer(stc_run *run, stc_model *model, stc_batch example,
                                  const stc_trainer_options *options, stc_trainer **out_trainer) {
    *out_trainer = NULL;
    STC_REQUIRE(model, "a run's trainer needs a model");
    STC_REQUIRE(options && options->optimizer.chosen,
                "a run's trainer needs an optimizer; set .optimizer, as to stc_adamw(1e-3)");
    STC_REQUIRE(!options->resume && options->first_step <= 1,
                "the run decides where its trainer starts; leave the trainer's .resume and "
                ".first_step out");
    STC_REQUIRE(!options->world || options->world == run->options.world,
                "the trainer's .world is not the run's; give it to stc_run_open");
    STC_TRY(
        stc_check_optimizers(model, &options->optimizer, options->groups, options->group_count));
    STC_TRY(check_trainer_options(run, options));
    STC_TRY(check_parameters(run, model, options));
    STC_TRY(check_example(run, stc_batch_without_marks(example, NULL)));

    stc_trainer_options resuming = *options;
    resuming.world = run->options.world;
    resuming.resume = run->resumed;
    if (run->options.trace && !resuming.recorded_steps)
        resuming.recorded_steps = STC_DEFAULT_TRACED_STEPS;
    stc_status changed = stc_check_same_optimizers(model, &resuming); // which has been allowed
    resuming.fresh_optimizer |= changed != STC_OK;
    STC_TRY(stc_group_settle(resuming.world, stc_status_ignore(changed, STC_INVALID)));
    STC_TRY(stc_trainer_create(model, example, &resuming, out_trainer));
    run->has_made_trainer = true;
    run->optimizer_rate = options->optimizer.learning_rate;
    return STC_OK;
}

// A length that only follows `steps` is left out, since a run may be given more.
stc_status stc_check_rate_schedule(stc_run *run) {
    const stc_rate_schedule *rates = &run->rates;
    const char *decay = rates->decay == STC_DECAY_COSINE   ? "cosine"
                        : rates->decay == STC_DECAY_LINEAR ? "linear"
                                                           : "constant";
    STC_TRY(check_number(run, "learning_rate", rates->peak));
    if (run->loop.rates && run->loop.rates->total_steps)
        STC_TRY(stc_run_check_setting(run, "total_steps", "%" PRId64, rates->total_steps));
    return stc_run_check_setting(run, "rates", "%s with minimum %s and warmup_steps %" PRId64,
                                 decay, stc_format_exact(rates->minimum).text, rates->warmup_steps);
}

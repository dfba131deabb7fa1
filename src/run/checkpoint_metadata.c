#include "run/checkpoint_metadata.h"

#include "base/status.h"
#include "run/json_values.h"
#include "run/metric_values.h"

#include <math.h>
#include <string.h>

// It rises only with a change that an earlier version would misread.
enum { FORMAT = 1 };

// ---- Writing ----

static json_t *state_as_json(const stc_run_state *state) {
    const stc_run_totals *totals = &state->totals;
    const stc_step_metrics *last = &totals->last;
    // clang-format off
    return json_pack("{si sI so sf so so s{sI so so so so sf so sf sb sb so}}",
        "train_format", FORMAT,
        "tokens", (json_int_t)totals->tokens,
        "input_tokens", stc_json_from_count(totals->input_tokens),
        "seconds", totals->seconds,
        "initial_val_loss", stc_json_from_number(state->initial_val_loss),
        "initial_metrics", stc_metrics_as_json(&(stc_metrics){0}, &state->initial_val_metrics),
        "last_step",
            "tokens", (json_int_t)last->tokens,
            "input_tokens", stc_json_from_count(last->input_tokens),
            "loss", stc_json_from_number(last->loss),
            "grad_norm", stc_json_from_number(last->grad_norm),
            "lr", stc_json_from_number(last->lr),
            "seconds", last->seconds,
            "val_loss", stc_json_from_number(last->val_loss),
            "loss_scale", last->loss_scale,
            "overflowed", last->overflowed,
            "skipped", last->skipped,
            "metrics", stc_metrics_as_json(&last->metrics, &last->val_metrics));
    // clang-format on
}

// The format comes first, and the run's members go in last, so that none of the program's can take
// their place.
stc_status stc_metadata_print(const stc_run_state *state, json_t *settings, const char *own,
                              char **out_text) {
    json_t *root = json_pack("{si}", "train_format", FORMAT), *ours = state_as_json(state);
    stc_status status = root && ours ? stc_json_add_members(root, own, ".checkpoint_metadata")
                                     : stc_out_of_memory();
    if (!status && (json_object_update(root, ours) ||
                    (json_object_size(settings) && json_object_set(root, "settings", settings))))
        status = stc_out_of_memory();
    if (!status)
        status = stc_json_to_text(root, JSON_COMPACT, out_text);
    json_decref(ours);
    json_decref(root);
    return status;
}

// ---- Reading ----

static double number_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static int64_t integer_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static stc_run_totals totals_in(const json_t *root, int64_t step) {
    const json_t *last = json_object_get(root, "last_step");
    stc_run_totals totals = {
        .last = {.step = step,
                 .tokens = integer_at(last, "tokens"),
                 .loss = number_at(last, "loss"),
                 .grad_norm = number_at(last, "grad_norm"),
                 .lr = number_at(last, "lr"),
                 .seconds = number_at(last, "seconds"),
                 .val_loss = number_at(last, "val_loss"),
                 .loss_scale = number_at(last, "loss_scale"),
                 .overflowed = json_is_true(json_object_get(last, "overflowed")),
                 .skipped = json_is_true(json_object_get(last, "skipped")),
                 .input_tokens = integer_at(last, "input_tokens")},
        .tokens = integer_at(root, "tokens"),
        .seconds = number_at(root, "seconds"),
        .input_tokens = integer_at(root, "input_tokens"),
    };
    stc_metrics_from_json(json_object_get(last, "metrics"), &totals.last.metrics,
                          &totals.last.val_metrics);
    return totals;
}

static stc_status check(const stc_saved *saved, int64_t format, const stc_run_totals *totals) {
    STC_REQUIRE(format <= FORMAT, "%s was saved by a later version than this %s; use that",
                stc_saved_path(saved), stc_version());
    STC_REQUIRE(format == FORMAT && totals->tokens >= 0 && totals->seconds > 0,
                "%s was not saved by a run; resume it with the program that did",
                stc_saved_path(saved));
    return STC_OK;
}

stc_status stc_metadata_read(const stc_saved *saved, stc_run_state *state, json_t **out_settings) {
    const char *text = stc_saved_notes(saved);
    json_t *root = NULL;
    STC_TRY(stc_json_parse_if_valid(text, strlen(text), &root));
    state->totals = totals_in(root, stc_saved_step(saved));
    state->initial_val_loss = number_at(root, "initial_val_loss");
    stc_metrics_from_json(json_object_get(root, "initial_metrics"), &(stc_metrics){0},
                          &state->initial_val_metrics);
    stc_status status = check(saved, integer_at(root, "train_format"), &state->totals);
    *out_settings = status ? NULL : json_incref(json_object_get(root, "settings"));
    json_decref(root);
    return status;
}

stc_status stc_run_read_totals(const stc_saved *saved, stc_run_totals *out_totals) {
    json_t *settings = NULL;
    stc_run_state state = {0};
    STC_TRY(stc_metadata_read(saved, &state, &settings));
    *out_totals = state.totals;
    json_decref(settings);
    return STC_OK;
}

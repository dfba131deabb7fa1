#include "run/metric_values.h"

#include "base/status.h"
#include "run/json_values.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

// The count if there is none of that name.
static int index_of(const stc_metrics *metrics, const char *name) {
    int index = 0;
    while (index < metrics->count && strcmp(metrics->items[index].name, name) != 0)
        index++;
    return index;
}

double stc_metric_value(const stc_metrics *metrics, const char *name) {
    int index = index_of(metrics, name);
    return index < metrics->count ? metrics->items[index].value : NAN;
}

static void set(stc_metrics *metrics, int index, const char *name, double value) {
    stc_metric *metric = &metrics->items[index];
    snprintf(metric->name, sizeof metric->name, "%s", name);
    metric->value = value;
    metrics->count += index == metrics->count;
}

stc_status stc_metric_totals_add(stc_metric_totals *totals, const stc_result *result) {
    for (int i = 0; i < result->metric_count; i++) {
        stc_loss_term term = result->metrics[i];
        int index = index_of(&totals->means, term.name);
        STC_REQUIRE(index < STC_MAX_METRICS,
                    "with '%s', the batches have more than %d metrics between them", term.name,
                    STC_MAX_METRICS);
        double sum = totals->sums[index] += term.sum;
        int64_t count = totals->counts[index] += term.count;
        set(&totals->means, index, term.name, count ? sum / (double)count : NAN);
    }
    return STC_OK;
}

// ---- JSON ----

static bool add_members(json_t *object, const char *prefix, const stc_metrics *metrics) {
    for (int i = 0; i < metrics->count; i++) {
        char key[sizeof STC_HELD_OUT_PREFIX + STC_MAX_METRIC_NAME];
        stpcpy(stpcpy(key, prefix), metrics->items[i].name);
        if (json_object_set_new(object, key, stc_json_from_number(metrics->items[i].value)))
            return false;
    }
    return true;
}

json_t *stc_metrics_as_json(const stc_metrics *trained, const stc_metrics *held_out) {
    json_t *object = json_object();
    if (object && add_members(object, "", trained) &&
        add_members(object, STC_HELD_OUT_PREFIX, held_out))
        return object;
    json_decref(object);
    return NULL;
}

void stc_metrics_from_json(json_t *object, stc_metrics *out_trained, stc_metrics *out_held_out) {
    *out_trained = *out_held_out = (stc_metrics){0};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        bool held_out = strncmp(key, STC_HELD_OUT_PREFIX, strlen(STC_HELD_OUT_PREFIX)) == 0;
        stc_metrics *metrics = held_out ? out_held_out : out_trained;
        const char *name = held_out ? key + strlen(STC_HELD_OUT_PREFIX) : key;
        stc_status refusal = stc_check_metric_name(name);
        if (!refusal && metrics->count < STC_MAX_METRICS)
            set(metrics, metrics->count, name,
                json_is_number(value) ? json_number_value(value) : NAN);
        stc_status_free(refusal);
    }
}

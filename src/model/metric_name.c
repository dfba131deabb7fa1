#include "model/metric_name.h"

#include "base/status.h"

#include <stagecoach/format.h>

#include <string.h>

static const char *const keys_of_the_run[] = {
    "step",    "loss",         "grad_norm", "lr",         "tokens",     "input_tokens",
    "seconds", "tokens_per_s", "mfu",       "loss_scale", "overflowed", "skipped",
};

static bool is_printable(const char *text, size_t size) {
    for (size_t at = 0; at < size;) {
        stc_utf8_character character = stc_utf8_first(text + at, size - at);
        if (character.text != text + at || character.is_control || strchr("\t\n", text[at]))
            return false;
        at += character.consumed;
    }
    return true;
}

stc_status stc_check_metric_name(const char *name) {
    size_t size = name ? strlen(name) : 0;
    STC_REQUIRE(size > 0 && size <= STC_MAX_METRIC_NAME,
                "a metric's name must have 1 to %d bytes, not %zu", STC_MAX_METRIC_NAME, size);
    STC_REQUIRE(is_printable(name, size),
                "a metric's name must be UTF-8 with no control character, tab or line break");
    STC_REQUIRE(strncmp(name, STC_HELD_OUT_PREFIX, strlen(STC_HELD_OUT_PREFIX)) != 0,
                "metric '%s' starts with '" STC_HELD_OUT_PREFIX
                "', which a run puts before held-out results; give it another name",
                name);
    for (int i = 0; i < STC_COUNT(keys_of_the_run); i++)
        STC_REQUIRE(strcmp(name, keys_of_the_run[i]) != 0,
                    "metric '%s' has a name that a run logs itself; give it another", name);
    return STC_OK;
}

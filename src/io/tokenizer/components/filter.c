#include "io/tokenizer/components/filter.h"

#include "base/status.h"
#include "io/tokenizer/limits.h"

stc_status stc_filter_feed(stc_filter_instance *instance, stc_text_part part) {
    stc_buffer *held = &instance->held;
    bool has_held = held->size > 0;
    if (!part.size && !(part.ends && (has_held || instance->state.begun)))
        return STC_OK;
    if (has_held) {
        STC_TRY(stc_buffer_append(held, part.text, part.size));
        // Waiting for as much again keeps a long word that comes in small parts linear.
        if (!part.ends && held->size < 2 * instance->state.shown_size &&
            held->size <= STC_MOST_WORD_BYTES)
            return STC_OK;
        part = (stc_text_part){held->bytes, held->size, part.ends};
    }

    int64_t used = part.size;
    STC_TRY(instance->filter.run(instance, part, &used));
    if (part.ends) {
        held->size = 0;
        instance->state = (stc_filter_state){0};
        return STC_OK;
    }
    STC_REQUIRE(part.size - used <= STC_MOST_WORD_BYTES,
                "the text runs for more than %d MiB without a break between words; split it",
                STC_MOST_WORD_BYTES >> 20);
    instance->state.begun = instance->state.begun || used > 0;
    instance->state.shown_size = part.size - used;
    if (!has_held)
        return stc_buffer_append(held, part.text + used, part.size - used);
    stc_buffer_drop_front(held, used);
    return STC_OK;
}

stc_status stc_filter_gather(stc_filter_instance *instance, const char *text, int64_t size) {
    enum { GATHERED_BYTES = 32 << 10 };
    STC_TRY(stc_buffer_append(&instance->scratch, text, size));
    return instance->scratch.size < GATHERED_BYTES ? STC_OK : stc_filter_flush(instance, false);
}

stc_status stc_filter_flush(stc_filter_instance *instance, bool ends) {
    int64_t size = instance->scratch.size;
    instance->scratch.size = 0;
    return stc_filter_emit(instance, size ? instance->scratch.bytes : "", 0, size, ends);
}

void stc_filter_instance_clear(stc_filter_instance *instance) {
    stc_buffer_clear(&instance->held);
    stc_buffer_clear(&instance->scratch);
    stc_matcher_destroy(instance->matcher);
    *instance = (stc_filter_instance){0};
}

#include "io/tokenizer/components/filter.h"

#include "base/status.h"
#include "io/tokenizer/limits.h"

stc_status stc_flow_take(stc_flow *flow, stc_text_part part) {
    stc_buffer *held = &flow->held;
    bool holding = held->size > 0;
    if (!part.size && !(part.ends && (holding || flow->state.begun)))
        return STC_OK;
    if (holding) {
        STC_TRY(stc_buffer_append(held, part.text, part.size));
        // Waiting for as much again keeps a long word that comes in small parts linear.
        if (!part.ends && held->size < 2 * flow->state.shown_size &&
            held->size <= STC_MOST_WORD_BYTES)
            return STC_OK;
        part = (stc_text_part){held->bytes, held->size, part.ends};
    }

    int64_t used = part.size;
    STC_TRY(flow->filter.run(flow, part, &used));
    if (part.ends) {
        held->size = 0;
        flow->state = (stc_flow_state){0};
        return STC_OK;
    }
    STC_REQUIRE(part.size - used <= STC_MOST_WORD_BYTES,
                "the text runs for more than %d MiB without a break between words; split it",
                STC_MOST_WORD_BYTES >> 20);
    flow->state.begun = flow->state.begun || used > 0;
    flow->state.shown_size = part.size - used;
    if (!holding)
        return stc_buffer_append(held, part.text + used, part.size - used);
    stc_buffer_drop_front(held, used);
    return STC_OK;
}

void stc_flow_clear(stc_flow *flow) {
    stc_buffer_clear(&flow->held);
    stc_buffer_clear(&flow->scratch);
    stc_matcher_destroy(flow->matcher);
    *flow = (stc_flow){0};
}

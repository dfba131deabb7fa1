#include <stagecoach/timeline.h>

const char *stc_span_kind_name(stc_span_kind kind) {
    static const char *const names[] = {
        [STC_SPAN_FORWARD] = "F",
        [STC_SPAN_INPUT_GRADIENT] = "I",
        [STC_SPAN_WEIGHT_GRADIENT] = "W",
        [STC_SPAN_BACKWARD] = "B",
        [STC_SPAN_RECOMPUTE] = "R",
        [STC_SPAN_UPDATE] = "UPDATE",
        [STC_SPAN_SEND_FORWARD] = "SEND_F",
        [STC_SPAN_RECEIVE_FORWARD] = "RECV_F",
        [STC_SPAN_SEND_BACKWARD] = "SEND_B",
        [STC_SPAN_RECEIVE_BACKWARD] = "RECV_B",
        [STC_SPAN_GATHER] = "GATHER",
        [STC_SPAN_REDUCE] = "REDUCE",
        [STC_SPAN_LAYER] = "LAYER",
    };
    return (unsigned)kind < (unsigned)STC_COUNT(names) ? names[kind] : "?";
}

#include "io/json/scan.h"

#include "base/integer.h"
#include "base/status.h"

#include <inttypes.h>

static stc_status check_limits(const stc_json_gauge *gauge) {
    const stc_json_limits *most = gauge->limits;
    bool large = most->bytes % (1 << 20) == 0;
    STC_REQUIRE(gauge->depth <= most->depth, "%s nests deeper than the limit of %d; %s",
                gauge->what, most->depth, most->way_out);
    STC_REQUIRE(gauge->values <= most->values,
                "%s has more than the limit of %" PRId64 " values; %s", gauge->what, most->values,
                most->way_out);
    STC_REQUIRE(gauge->bytes <= most->bytes, "%s is longer than the limit of %" PRId64 " %s; %s",
                gauge->what, large ? most->bytes >> 20 : most->bytes, large ? "MiB" : "bytes",
                most->way_out);
    return STC_OK;
}

// Gives whether to go on.
static bool take(stc_json_gauge *gauge, char byte) {
    if (gauge->quoted) {
        gauge->quoted = gauge->escaped || byte != '"';
        gauge->escaped = !gauge->escaped && byte == '\\';
        gauge->bytes++;
        return true;
    }
    bool opens = byte == '{' || byte == '[', closes = byte == '}' || byte == ']';
    gauge->ended = !gauge->depth && (closes || byte == ',' || byte == ':');
    if (gauge->ended)
        return false;
    gauge->bytes++;
    gauge->quoted = byte == '"';
    gauge->depth += opens - closes;
    gauge->values += opens || byte == ',';
    gauge->ended = closes && !gauge->depth;
    return !gauge->ended && gauge->depth <= gauge->limits->depth &&
           gauge->values <= gauge->limits->values;
}

stc_status stc_json_gauge_feed(stc_json_gauge *gauge, const void *bytes, int64_t size) {
    stc_json_gauge own = *gauge; // which the compiler can keep in registers
    int64_t count = own.ended ? 0 : stc_min(size, own.limits->bytes + 1 - own.bytes);
    for (int64_t at = 0; at < count && take(&own, ((const char *)bytes)[at]); at++) {
    }
    *gauge = own;
    return check_limits(gauge);
}

stc_status stc_json_gauge_text(stc_json_gauge *gauge, const stc_text *text, int64_t start) {
    stc_status status = stc_json_gauge_feed(gauge, text->bytes + start, text->size - start);
    stc_text scout = stc_text_scout(text);
    while (!status && !gauge->ended && !scout.ended) {
        status = stc_text_slide(&scout, scout.size);
        if (!status)
            status = stc_json_gauge_feed(gauge, scout.bytes, scout.size);
    }
    stc_text_close(&scout);
    return status;
}

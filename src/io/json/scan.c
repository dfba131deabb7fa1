#include "io/json/scan.h"

#include "base/integer.h"
#include "base/status.h"

#include <inttypes.h>

static stc_status check_limits(const stc_json_scan *scan) {
    const stc_json_limits *most = scan->limits;
    bool large = most->bytes % (1 << 20) == 0;
    STC_REQUIRE(scan->depth <= most->depth, "%s nests deeper than the limit of %d; %s", scan->what,
                most->depth, most->way_out);
    STC_REQUIRE(scan->values <= most->values,
                "%s has more than the limit of %" PRId64 " values; %s", scan->what, most->values,
                most->way_out);
    STC_REQUIRE(scan->bytes <= most->bytes, "%s is longer than the limit of %" PRId64 " %s; %s",
                scan->what, large ? most->bytes >> 20 : most->bytes, large ? "MiB" : "bytes",
                most->way_out);
    return STC_OK;
}

// Gives whether to go on.
static bool take(stc_json_scan *scan, char byte) {
    if (scan->quoted) {
        scan->quoted = scan->escaped || byte != '"';
        scan->escaped = !scan->escaped && byte == '\\';
        scan->bytes++;
        return true;
    }
    bool opens = byte == '{' || byte == '[', closes = byte == '}' || byte == ']';
    scan->ended = !scan->depth && (closes || byte == ',' || byte == ':');
    if (scan->ended)
        return false;
    scan->bytes++;
    scan->quoted = byte == '"';
    scan->depth += opens - closes;
    scan->values += opens || byte == ',';
    scan->ended = closes && !scan->depth;
    return !scan->ended && scan->depth <= scan->limits->depth &&
           scan->values <= scan->limits->values;
}

stc_status stc_json_scan_bytes(stc_json_scan *scan, const void *bytes, int64_t size) {
    stc_json_scan own = *scan; // which the compiler can keep in registers
    int64_t count = own.ended ? 0 : stc_min(size, own.limits->bytes + 1 - own.bytes);
    for (int64_t at = 0; at < count && take(&own, ((const char *)bytes)[at]); at++) {
    }
    *scan = own;
    return check_limits(scan);
}

stc_status stc_json_scan_text(stc_json_scan *scan, const stc_text *text, int64_t start) {
    stc_status status = stc_json_scan_bytes(scan, text->bytes + start, text->size - start);
    stc_text ahead = stc_text_lookahead(text);
    while (!status && !scan->ended && !ahead.ended) {
        status = stc_text_slide(&ahead, ahead.size);
        if (!status)
            status = stc_json_scan_bytes(scan, ahead.bytes, ahead.size);
    }
    stc_text_close(&ahead);
    return status;
}

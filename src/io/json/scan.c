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

// Each gives the offset of the first byte that it has not taken.

static int64_t take_string(stc_json_scan *scan, const uint8_t *bytes, int64_t at, int64_t size) {
    for (at += scan->escaped; at < size; at++) {
        if (bytes[at] == '\\') {
            at++;
        } else if (bytes[at] == '"' || bytes[at] == '\n') {
            scan->quoted = scan->escaped = false;
            scan->ended = bytes[at] == '\n';
            return at + 1;
        }
    }
    scan->escaped = at > size;
    return size;
}

static int64_t take_byte(stc_json_scan *scan, uint8_t byte, int64_t at) {
    switch (byte) {
    case '{':
    case '[':
        scan->ended = byte == '{' && scan->forbids_object;
        scan->forbids_object = byte == '{';
        scan->depth++;
        scan->values++;
        return at + 1;
    case '}':
    case ']':
        scan->ended = scan->depth <= 1;
        scan->forbids_object = true;
        return at + (scan->depth-- > 0);
    case ',':
    case ':':
        scan->ended = !scan->depth;
        scan->forbids_object = false;
        scan->values += byte == ',';
        return at + !scan->ended;
    default:
        scan->quoted = byte == '"';
        scan->forbids_object |= byte > ' ';
        return at + 1;
    }
}

stc_status stc_json_scan_bytes(stc_json_scan *scan, const void *bytes, int64_t size) {
    stc_json_scan own = *scan; // which the compiler can keep in registers
    stc_json_limits most = *scan->limits;
    int64_t count = stc_min(size, most.bytes + 1 - own.bytes), at = 0;
    while (at < count && !own.ended && own.depth <= most.depth && own.values <= most.values)
        at = own.quoted ? take_string(&own, bytes, at, count)
                        : take_byte(&own, ((const uint8_t *)bytes)[at], at);
    own.bytes += at;
    *scan = own;
    return check_limits(scan);
}

stc_status stc_json_scan_ahead(stc_json_scan *scan, const stc_text *text) {
    if (text->decompressor)
        return STC_OK;
    stc_status status = STC_OK;
    stc_text ahead = stc_text_lookahead(text);
    while (!status && !scan->ended && !ahead.ended) {
        status = stc_text_slide(&ahead, ahead.size);
        if (!status)
            status = stc_json_scan_bytes(scan, ahead.bytes, ahead.size);
    }
    stc_text_close(&ahead);
    return status;
}

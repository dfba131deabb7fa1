#include "io/trace/scanner.h"

#include "base/status.h"
#include "io/json/json.h"

#include <inttypes.h>

static stc_status refuse_end(void) {
    return stc_fail(STC_INVALID, "the file ends too early, so the trace is partial; copy it whole, "
                                 "or record it again");
}

static bool is_space(char character) {
    return character == ' ' || character == '\n' || character == '\r' || character == '\t';
}

bool stc_scanner_is_done(stc_scanner *scanner) {
    while (scanner->at < scanner->size && is_space(scanner->bytes[scanner->at]))
        scanner->at++;
    return scanner->at == scanner->size;
}

bool stc_scanner_accept(stc_scanner *scanner, char character) {
    bool found = !stc_scanner_is_done(scanner) && scanner->bytes[scanner->at] == character;
    scanner->at += found;
    return found;
}

stc_status stc_scanner_expect(stc_scanner *scanner, char character) {
    if (stc_scanner_is_done(scanner))
        return refuse_end();
    STC_REQUIRE(stc_scanner_accept(scanner, character),
                "a '%c' should come here; give a file that --trace wrote", character);
    return STC_OK;
}

static stc_status parse(const char *bytes, const stc_json_scan *scan, json_t **out_value) {
    json_error_t error;
    STC_TRY(stc_json_load(bytes, (size_t)scan->bytes, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES,
                          out_value, &error));
    STC_REQUIRE(*out_value, "%s is not valid JSON, %d bytes in", scan->what, error.position);
    return STC_OK;
}

stc_status stc_scanner_take(stc_scanner *scanner, const char *what, const stc_json_limits *limits,
                            json_t **out_value) {
    if (stc_scanner_is_done(scanner))
        return refuse_end();
    const char *bytes = scanner->bytes + scanner->at;
    stc_json_scan scan = {what, .limits = limits};
    STC_TRY(stc_json_scan_bytes(&scan, bytes, scanner->size - scanner->at));
    if (!scan.ended)
        return refuse_end();
    if (out_value)
        STC_TRY(parse(bytes, &scan, out_value));
    scanner->at += scan.bytes;
    return STC_OK;
}

stc_status stc_scanner_locate(const stc_scanner *scanner, stc_status status) {
    if (!status)
        return STC_OK;
    int64_t line = 1 + stc_count_line_ends((const uint8_t *)scanner->bytes, scanner->at);
    return stc_status_wrap(status, "line %" PRId64, line);
}

#include "io/trace/scanner.h"

#include "base/status.h"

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

// No value ends the file, so one that runs to its end has been cut.
static stc_status find_end(const stc_scanner *scanner, const char *what, int64_t most_bytes,
                           int64_t most_values, int64_t *out_end) {
    int64_t depth = 0, values = 0;
    bool quoted = false;
    for (int64_t at = scanner->at; at < scanner->size; at++) {
        STC_REQUIRE(at - scanner->at <= most_bytes,
                    "%s is longer than the limit of %" PRId64 " bytes", what, most_bytes);
        char character = scanner->bytes[at];
        if (quoted || character == '"') {
            at += character == '\\';
            quoted ^= character == '"';
            continue;
        }
        bool opens = character == '{' || character == '[';
        bool closes = character == '}' || character == ']';
        if (!depth && (closes || character == ',' || character == ':')) {
            *out_end = at;
            return STC_OK;
        }
        depth += opens - closes;
        values += opens || character == ',';
        STC_REQUIRE(depth <= STC_TRACE_MOST_DEPTH, "%s nests deeper than the limit of %d", what,
                    STC_TRACE_MOST_DEPTH);
        STC_REQUIRE(values <= most_values, "%s has more than the limit of %" PRId64 " values", what,
                    most_values);
    }
    return refuse_end();
}

stc_status stc_scanner_take(stc_scanner *scanner, const char *what, int64_t most_bytes,
                            int64_t most_values, json_t **out_value) {
    int64_t end = 0;
    *out_value = NULL;
    if (stc_scanner_is_done(scanner))
        return refuse_end();
    STC_TRY(find_end(scanner, what, most_bytes, most_values, &end));
    json_error_t error;
    *out_value = json_loadb(scanner->bytes + scanner->at, (size_t)(end - scanner->at),
                            JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);
    STC_REQUIRE(*out_value, "%s is not valid JSON, %d bytes in", what, error.position);
    while (is_space(scanner->bytes[end - 1])) // so that an error in the value names its own line
        end--;
    scanner->at = end;
    return STC_OK;
}

stc_status stc_scanner_locate(const stc_scanner *scanner, stc_status status) {
    int64_t line = 1;
    for (int64_t at = 0; status && at < scanner->at; at++)
        line += scanner->bytes[at] == '\n';
    return stc_status_wrap(status, "line %" PRId64, line);
}

// JSON files, read as any other text is and written as any other file is.
#ifndef STC_IO_JSON_JSON_H
#define STC_IO_JSON_JSON_H

#include "io/text/text.h"

#include <jansson.h>

enum { STC_MOST_JSON_BYTES = 128 << 20 };

// Each gives a JSON object, which the caller releases. Errors give `name` or `path`, and the line.
// What is past the limits of size, count and nesting is refused before it is in memory.
STC_MUST_USE stc_status stc_json_parse(const char *name, const char *text, size_t size,
                                       json_t **out_object);
STC_MUST_USE stc_status stc_json_read(const char *path, json_t **out_object);
STC_MUST_USE stc_status stc_json_read_within(const stc_reader *file, int64_t offset, int64_t size,
                                             const char *name, json_t **out_object);

// Fails as stc_json_parse would for a text that is past those limits.
STC_MUST_USE stc_status stc_json_check_limits(const char *name, const char *text, size_t size);

// All that stc_json_read would parse. Close it even if this fails.
STC_MUST_USE stc_status stc_json_read_text(const char *path, stc_text *out_text);

// json_loadb, with no limits. It fails only for want of memory; a text at fault gives no value.
STC_MUST_USE stc_status stc_json_load(const char *text, size_t size, size_t flags,
                                      json_t **out_value, json_error_t *out_error);

// Indented, with sorted keys, so equal values give equal bytes.
STC_MUST_USE stc_status stc_json_write(const char *path, const json_t *value);

#endif

// JSON files, read as any other text is and written as any other file is.
#ifndef STC_IO_JSON_H
#define STC_IO_JSON_H

#include <stagecoach/status.h>

#include <jansson.h>

// Each gives a JSON object, which the caller releases. Errors give `name` or `path`, and the line.
STC_MUST_USE stc_status stc_json_parse(const char *name, const char *text, size_t size,
                                       json_t **out_object);
STC_MUST_USE stc_status stc_json_read(const char *path, json_t **out_object);

// Indented, with sorted keys, so equal values give equal bytes.
STC_MUST_USE stc_status stc_json_write(const char *path, const json_t *value);

#endif

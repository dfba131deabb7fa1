// Rewrites JSON that Python reads and Jansson does not, as parser.h describes.
#ifndef STC_IO_JSON_PYTHON_H
#define STC_IO_JSON_PYTHON_H

#include "io/text/buffer.h"

// Appends to `out`. Lines stay where they are, and so does any other mistake.
STC_MUST_USE stc_status stc_rewrite_python_json(const char *bytes, int64_t size, stc_buffer *out);

#endif

// The part of Jinja that chat templates use, run as transformers runs it. A template is a
// stranger's code: it reaches nothing but its variables, and works within limits.
#ifndef STC_IO_JINJA_JINJA_H
#define STC_IO_JINJA_JINJA_H

#include "io/text/buffer.h"

#include <jansson.h>
#include <time.h>

// Nothing changes one once it is parsed, so any number of threads may render it at once.
typedef struct stc_template stc_template;

// A mistake, a construct that we do not support and a source past the limits are each STC_INVALID,
// with a message that starts "line N: ". The source is UTF-8, and is not kept.
STC_MUST_USE stc_status stc_template_parse(const char *source, int64_t size,
                                           stc_template **out_template);
void stc_template_destroy(stc_template *template);

bool stc_template_has_generation_blocks(const stc_template *template);

// Whether any expression reads a variable of this name. That includes "strftime_now".
bool stc_template_mentions(const stc_template *template, const char *variable);

typedef struct stc_render_options {
    struct tm now;      // for strftime_now, with tm_wday and tm_yday set, as gmtime_r leaves it
    int64_t most_steps; // 0 for the usual limit
} stc_render_options;

// Bytes of the text, from `start` up to `end`.
typedef struct stc_text_range {
    int64_t start, end;
} stc_text_range;

// Zero is an empty one. Rendering into it again reuses its memory.
typedef struct stc_rendering {
    stc_buffer text;             // valid UTF-8, with a zero after it
    stc_text_range *generations; // what the `generation` blocks gave, in order
    int64_t generation_count;
    bool read_clock; // strftime_now was called
    bool raised;     // the failure is a raise_exception, and `text` is its message

    int64_t generation_capacity;
} stc_rendering;

// `variables` is a JSON object. It is only read, and its reference counts are left alone, so
// threads may share it. Every failure but for want of memory is STC_INVALID, with a message that
// starts "line N: ". Clear the rendering even if this fails.
STC_MUST_USE stc_status stc_template_render(const stc_template *template, const json_t *variables,
                                            const stc_render_options *options,
                                            stc_rendering *rendering);
void stc_rendering_clear(stc_rendering *rendering);

#endif

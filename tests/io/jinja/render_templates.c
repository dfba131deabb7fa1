// Renders templates for tests/parity/templates.py. Each line of the input is a JSON list of a
// source and its variables. Each line of the output is an object with a text and its ranges, or an
// error.
#include "io/jinja/jinja.h"

#include <stdio.h>
#include <stdlib.h>

static json_t *answer(const json_t *source, const json_t *variables, stc_rendering *rendering) {
    stc_render_options options = {0};
    gmtime_r(&(time_t){1709647629}, &options.now);
    stc_template *template = NULL;
    stc_status status = stc_template_parse(json_string_value(source),
                                           (int64_t)json_string_length(source), &template);
    if (!status)
        status = stc_template_render(template, variables, &options, rendering);
    stc_template_destroy(template);
    if (status) {
        json_t *failure = json_pack("{ss}", "error", stc_status_message(status));
        stc_status_free(status);
        return failure;
    }
    json_t *ranges = json_array();
    for (int64_t index = 0; index < rendering->generation_count; index++) {
        stc_text_range range = rendering->generations[index];
        json_array_append_new(ranges,
                              json_pack("[II]", (json_int_t)range.start, (json_int_t)range.end));
    }
    return json_pack("{ss%so}", "text", rendering->text.bytes, (size_t)rendering->text.size,
                     "ranges", ranges);
}

int main(void) {
    stc_rendering rendering = {0};
    char *line = NULL;
    bool failed = false;
    for (size_t capacity = 0; !failed && getline(&line, &capacity, stdin) > 0;) {
        json_t *request = json_loads(line, JSON_ALLOW_NUL, NULL);
        json_t *reply =
            request ? answer(json_array_get(request, 0), json_array_get(request, 1), &rendering)
                    : NULL;
        failed = json_dumpf(reply, stdout, 0) || putchar('\n') == EOF;
        json_decref(reply);
        json_decref(request);
    }
    free(line);
    stc_rendering_clear(&rendering);
    return failed;
}

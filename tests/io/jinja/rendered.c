#include "rendered.h"

#include <string.h>

json_t *sample_variables(void) {
    return json_pack("{ss s[ssss] s{sssns[if]} s[{ssss}{ssss}{ssss}]}", "text", " Héllo, 😀\n",
                     "words", "b", "A", "a", "", "schema", "type", "array", "b", "A", 1, 2.0,
                     "turns", "role", "user", "content", "Hi", "role", "assistant", "content",
                     "Yes", "role", "user", "content", "Bye");
}

stc_status render_source(const char *source, const json_t *variables, int64_t most_steps,
                         stc_rendering *rendering) {
    stc_render_options options = {.most_steps = most_steps};
    gmtime_r(&(time_t){1709647629}, &options.now);
    stc_template *template = NULL;
    STC_TRY(stc_template_parse(source, (int64_t)strlen(source), &template));
    json_t *sample = sample_variables();
    stc_status status =
        stc_template_render(template, variables ? variables : sample, &options, rendering);
    json_decref(sample);
    stc_template_destroy(template);
    return status;
}

void expect_text(const char *source, const char *text) {
    stc_rendering rendering = {0};
    stc_status status = render_source(source, NULL, 0, &rendering);
    const char *found = status ? stc_status_message(status) : rendering.text.bytes;
    cr_expect(!status && !strcmp(found, text), "%.300s gives %.300s, not %s", source, found, text);
    stc_status_free(status);
    stc_rendering_clear(&rendering);
}

void expect_refusal_within(int64_t most_steps, const char *source, const char *words) {
    stc_rendering rendering = {0};
    stc_status status = render_source(source, NULL, most_steps, &rendering);
    const char *message = stc_status_message(status);
    cr_expect(stc_status_code(status) == STC_INVALID && !strncmp(message, "line ", 5) &&
                  strstr(message, words),
              "%.300s fails with '%s', not '%s'", source, message, words);
    stc_status_free(status);
    stc_rendering_clear(&rendering);
}

void expect_refusal(const char *source, const char *words) {
    expect_refusal_within(0, source, words);
}

void check_cases(void (*check)(const char *, const char *), const char *(*cases)[2]) {
    for (; (*cases)[0]; cases++)
        check((*cases)[0], (*cases)[1]);
}

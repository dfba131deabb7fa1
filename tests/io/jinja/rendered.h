// Renders small templates. The texts that the tests expect are jinja2's, under transformers.
#ifndef TESTS_IO_JINJA_RENDERED_H
#define TESTS_IO_JINJA_RENDERED_H

#include "io/jinja/jinja.h"

#include <criterion/criterion.h>

// `text`, `words`, `schema` and `turns`.
json_t *sample_variables(void);

// At 14:07:09 on 5 March 2024. NULL variables are the sample's.
stc_status render_source(const char *source, const json_t *variables, int64_t most_steps,
                         stc_rendering *rendering);

// Each case is a source, and its text or some words of its error.
#define EXPECT_TEXTS(...) EACH_CASE(expect_text, __VA_ARGS__)
#define EXPECT_REFUSALS(...) EACH_CASE(expect_refusal, __VA_ARGS__)
#define EACH_CASE(check, ...) check_cases(check, (const char *[][2]){__VA_ARGS__, {NULL, NULL}})

void expect_text(const char *source, const char *text);
void expect_refusal(const char *source, const char *words);
void expect_refusal_within(int64_t most_steps, const char *source, const char *words);
void check_cases(void (*check)(const char *, const char *), const char *(*cases)[2]);

#endif

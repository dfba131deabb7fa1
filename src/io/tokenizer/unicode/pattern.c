#include "io/tokenizer/unicode/pattern.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "io/tokenizer/limits.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

struct stc_pattern {
    pcre2_general_context *memory;
    pcre2_code *code;
};

struct stc_matcher {
    const stc_pattern *pattern;
    pcre2_match_data *data;

    // Made when a match first outgrows PCRE2's defaults.
    pcre2_match_context *limits;
    pcre2_jit_stack *stack;
};

// A match may backtrack this much. The stack is address space until it is used.
enum { STEPS_AT_LEAST = 10000000, STEPS_PER_BYTE = 64, MOST_STACK_BYTES = 1 << 30 };

static void *allocate(size_t size, void *unused) {
    (void)unused;
    return stc_allocate(1, size);
}

static void release(void *memory, void *unused) {
    (void)unused;
    stc_free(memory);
}

static stc_status refuse(const char *what, int error) {
    if (error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED)
        return stc_out_of_memory();
    PCRE2_UCHAR message[128];
    pcre2_get_error_message(error, message, sizeof message);
    return stc_fail(STC_INVALID, "%s: %s", what, (const char *)message);
}

static stc_status compile(stc_pattern *pattern, const char *text, int64_t size, uint32_t options) {
    pattern->memory = pcre2_general_context_create(allocate, release, NULL);
    pcre2_compile_context *context =
        pattern->memory ? pcre2_compile_context_create(pattern->memory) : NULL;
    if (!context)
        return stc_out_of_memory();
    pcre2_set_newline(context, PCRE2_NEWLINE_LF);
    int error = 0;
    size_t offset = 0;
    pattern->code = pcre2_compile((PCRE2_SPTR)text, (size_t)size, PCRE2_UTF | options, &error,
                                  &offset, context);
    pcre2_compile_context_free(context);
    if (!pattern->code)
        return refuse("the pattern is not valid", error);

    uint32_t matches_nothing = 0;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_MATCHEMPTY, &matches_nothing);
    STC_REQUIRE(!matches_nothing, "a pattern that can match no characters is not implemented");

    // Where the system allows no JIT, the interpreter gives the same matches.
    pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
    return STC_OK;
}

stc_status stc_pattern_compile(const char *source, bool literal, stc_pattern **out_pattern) {
    *out_pattern = NULL;
    int64_t size = (int64_t)strlen(source);
    STC_REQUIRE(size > 0 && size <= STC_MOST_PATTERN_BYTES, "a pattern must have 1 to %d bytes",
                STC_MOST_PATTERN_BYTES);
    stc_pattern *pattern = stc_allocate(1, sizeof *pattern);
    if (!pattern)
        return stc_out_of_memory();
    stc_buffer text = {0};
    stc_status status =
        literal ? stc_buffer_append(&text, source, size) : stc_pattern_translate(source, &text);
    if (!status)
        status = compile(pattern, text.bytes, text.size, literal ? PCRE2_LITERAL : 0);
    stc_buffer_clear(&text);
    if (status)
        stc_pattern_destroy(pattern);
    else
        *out_pattern = pattern;
    return status;
}

void stc_pattern_destroy(stc_pattern *pattern) {
    if (!pattern)
        return;
    pcre2_code_free(pattern->code);
    pcre2_general_context_free(pattern->memory);
    stc_free(pattern);
}

stc_status stc_matcher_create(const stc_pattern *pattern, stc_matcher **out_matcher) {
    *out_matcher = NULL;
    stc_matcher *matcher = stc_allocate(1, sizeof *matcher);
    pcre2_match_data *data = matcher ? pcre2_match_data_create(1, pattern->memory) : NULL;
    if (!data) {
        stc_free(matcher);
        return stc_out_of_memory();
    }
    *matcher = (stc_matcher){.pattern = pattern, .data = data};
    *out_matcher = matcher;
    return STC_OK;
}

void stc_matcher_destroy(stc_matcher *matcher) {
    if (!matcher)
        return;
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->limits);
    pcre2_jit_stack_free(matcher->stack);
    stc_free(matcher);
}

// The limit grows with the text, so only a pattern that is worse than linear meets it.
static stc_status raise_limits(stc_matcher *matcher, int64_t size) {
    pcre2_general_context *memory = matcher->pattern->memory;
    if (!matcher->limits && !(matcher->limits = pcre2_match_context_create(memory)))
        return stc_out_of_memory();
    if (!matcher->stack) // and it stays NULL with no JIT
        matcher->stack = pcre2_jit_stack_create(1 << 20, MOST_STACK_BYTES, memory);
    pcre2_jit_stack_assign(matcher->limits, NULL, matcher->stack);
    uint32_t steps = (uint32_t)stc_min(STEPS_AT_LEAST + STEPS_PER_BYTE * size, UINT32_MAX);
    pcre2_set_match_limit(matcher->limits, steps);
    pcre2_set_depth_limit(matcher->limits, steps);
    return STC_OK;
}

static int search(stc_matcher *matcher, const char *text, int64_t size, int64_t from, bool ends) {
    return pcre2_match(matcher->pattern->code, (PCRE2_SPTR)text, (size_t)size, (size_t)from,
                       PCRE2_NO_UTF_CHECK | (ends ? 0 : PCRE2_PARTIAL_HARD), matcher->data,
                       matcher->limits);
}

stc_status stc_matcher_find(stc_matcher *matcher, const char *text, int64_t size, int64_t from,
                            bool ends, stc_match *out_match) {
    int result = search(matcher, text, size, from, ends);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT || result == PCRE2_ERROR_MATCHLIMIT ||
        result == PCRE2_ERROR_DEPTHLIMIT) {
        STC_TRY(raise_limits(matcher, size - from));
        result = search(matcher, text, size, from, ends);
    }
    const size_t *bounds = pcre2_get_ovector_pointer(matcher->data);
    if (result == PCRE2_ERROR_NOMATCH)
        *out_match = (stc_match){false, size, size};
    else if (result >= 0 || result == PCRE2_ERROR_PARTIAL)
        *out_match = (stc_match){result >= 0, (int64_t)bounds[0], (int64_t)bounds[1]};
    else
        return refuse("the tokenizer's pattern backtracks too much on this text", result);
    return STC_OK;
}

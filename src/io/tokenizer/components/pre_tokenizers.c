// The filters that cut a text into words.
#include "io/text/utf8.h"
#include "io/tokenizer/tokenizer.h"
#include "io/tokenizer/unicode/unicode.h"

#include <string.h>

// ---- By a pattern ----

// A text is a series of runs, of which some are delimiters: the matches, or if the pattern is
// inverted, the gaps between them.
typedef struct behavior {
    const char *name;
    bool drops_delimiters;
    bool joins[2][2]; // two runs into one word, by whether each is a delimiter
} behavior;

static const behavior behaviors[] = {
    {.name = "Isolated"},
    {"Removed", .drops_delimiters = true},
    {"MergedWithPrevious", .joins[false][true] = true},
    {"MergedWithNext", .joins[true][false] = true},
    {"Contiguous", .joins = {{true, false}, {false, true}}},
};

typedef enum run_kind { NO_RUN, GAP, MATCH, RUN_KINDS } run_kind;

// A behavior in terms of gaps and matches.
typedef struct splitter {
    const stc_pattern *pattern;
    bool keeps[RUN_KINDS];
    bool joins[RUN_KINDS][RUN_KINDS];
} splitter;

// The state has the kind of the last run, if its word may still go on.
static stc_status pass_run(stc_filter_instance *instance, run_kind kind, const char *text,
                           int64_t start, int64_t end) {
    const splitter *self = instance->filter.settings;
    int last = instance->state.last_kind;
    if (last != NO_RUN && !self->joins[last][kind])
        STC_TRY(stc_filter_emit(instance, text, start, start, true));
    bool goes_on = self->keeps[kind] && (self->joins[kind][GAP] || self->joins[kind][MATCH]);
    instance->state.last_kind = goes_on ? (int)kind : NO_RUN;
    return self->keeps[kind] ? stc_filter_emit(instance, text, start, end, !goes_on) : STC_OK;
}

static stc_status split_by_pattern(stc_filter_instance *instance, stc_text_part part,
                                   int64_t *used) {
    const splitter *self = instance->filter.settings;
    if (!instance->matcher)
        STC_TRY(stc_matcher_create(self->pattern, &instance->matcher));
    for (int64_t at = 0;;) {
        stc_match match = {false, at, at};
        if (at < part.size)
            STC_TRY(
                stc_matcher_find(instance->matcher, part.text, part.size, at, part.ends, &match));
        if (at < match.start)
            STC_TRY(pass_run(instance, GAP, part.text, at, match.start));
        if (!match.found) {
            *used = match.start;
            return part.ends ? pass_run(instance, NO_RUN, part.text, at, at) : STC_OK;
        }
        STC_TRY(pass_run(instance, MATCH, part.text, match.start, match.end));
        at = match.end;
    }
}

static stc_status add_splitter(stc_tokenizer *tokenizer, const stc_pattern *pattern,
                               const behavior *chosen, bool inverts) {
    splitter settings = {.pattern = pattern};
    run_kind delimiter = inverts ? GAP : MATCH;
    for (run_kind kind = GAP; kind <= MATCH; kind++) {
        settings.keeps[kind] = !chosen->drops_delimiters || kind != delimiter;
        for (run_kind next = GAP; next <= MATCH; next++)
            settings.joins[kind][next] = chosen->joins[kind == delimiter][next == delimiter];
    }
    settings.joins[GAP][GAP] = true; // which are parts of one
    const splitter *copy = stc_heap_copy(&tokenizer->heap, &settings, sizeof settings);
    tokenizer->hides_start = true;
    return stc_tokenizer_add_filter(tokenizer, split_by_pattern, copy);
}

// ---- By kinds of character ----

// A word is a run of one of the first two kinds.
typedef enum kind { ORDINARY, NUMERAL, ALONE, DROPPED } kind;

typedef struct sorter {
    const stc_point_set *dropped, *alone, *numerals; // each may be NULL
} sorter;

static kind kind_of(const sorter *self, int32_t point) {
    if (self->dropped && stc_point_is(point, self->dropped))
        return DROPPED;
    if (self->alone && stc_point_is(point, self->alone))
        return ALONE;
    return self->numerals && stc_point_is(point, self->numerals) ? NUMERAL : ORDINARY;
}

static stc_status split_by_kind(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    kind last = (kind)instance->state.last_kind;
    int64_t start = 0;
    for (int64_t at = 0, next = 0; at < *used; at = next) {
        kind now = kind_of(instance->filter.settings, stc_utf8_next(part.text, &next));
        if (now != last || now == ALONE) {
            if (last != DROPPED)
                STC_TRY(stc_filter_emit(instance, part.text, start, at, true));
            start = at;
        }
        last = now;
    }
    instance->state.last_kind = (int)last;
    return last == DROPPED ? STC_OK
                           : stc_filter_emit(instance, part.text, start, part.size, part.ends);
}

// ---- Loading ----

static stc_status start_with_space(stc_filter_instance *instance, stc_text_part part,
                                   int64_t *used) {
    if (!instance->state.begun && part.text[0] != ' ')
        STC_TRY(stc_filter_emit(instance, " ", 0, 1, false));
    return stc_filter_emit(instance, part.text, 0, *used, part.ends);
}

// The model spells the bytes, so a later pre-tokenizer would not see what it does in the package.
static stc_status require_characters(const stc_tokenizer *tokenizer) {
    STC_REQUIRE(!tokenizer->byte_level, "a pre-tokenizer after ByteLevel is not implemented");
    return STC_OK;
}

static stc_status load_byte_level(stc_tokenizer *tokenizer, const json_t *object) {
    static const char gpt2_words[] =
        "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";
    bool adds_space = true, splits = true;
    STC_TRY(require_characters(tokenizer));
    STC_TRY(stc_field_flag(object, "add_prefix_space", &adds_space));
    STC_TRY(stc_field_flag(object, "use_regex", &splits));
    tokenizer->byte_level = true;
    if (adds_space)
        STC_TRY(stc_tokenizer_add_filter(tokenizer, start_with_space, NULL));
    if (!splits)
        return STC_OK;
    const stc_pattern *pattern = NULL;
    STC_TRY(stc_tokenizer_add_pattern(tokenizer, gpt2_words, false, &pattern));
    return add_splitter(tokenizer, pattern, &behaviors[0], false);
}

static stc_status load_split(stc_tokenizer *tokenizer, const json_t *object) {
    const char *name = "";
    const stc_pattern *pattern = NULL;
    bool inverts = false;
    STC_TRY(require_characters(tokenizer));
    STC_TRY(stc_field_string(object, "behavior", &name));
    STC_TRY(stc_field_flag(object, "invert", &inverts));
    STC_TRY(stc_tokenizer_load_pattern(tokenizer, object, &pattern));
    for (int index = 0; index < STC_COUNT(behaviors); index++)
        if (strcmp(name, behaviors[index].name) == 0)
            return add_splitter(tokenizer, pattern, &behaviors[index], inverts);
    return stc_fail(STC_INVALID,
                    "the behavior \"%.60s\" is none of Isolated, Removed, MergedWithPrevious, "
                    "MergedWithNext, Contiguous",
                    name);
}

static stc_status add_sorter(stc_tokenizer *tokenizer, const sorter *settings) {
    STC_TRY(require_characters(tokenizer));
    tokenizer->hides_start = true;
    return stc_tokenizer_add_filter(tokenizer, split_by_kind, settings);
}

static stc_status load_digits(stc_tokenizer *tokenizer, const json_t *object) {
    static const sorter singly = {.alone = &stc_numerals}, in_runs = {.numerals = &stc_numerals};
    bool individual = false;
    STC_TRY(stc_field_flag(object, "individual_digits", &individual));
    return add_sorter(tokenizer, individual ? &singly : &in_runs);
}

static stc_status load_bert(stc_tokenizer *tokenizer, const json_t *object) {
    static const sorter bert = {.dropped = &stc_white_space, .alone = &stc_bert_punctuation};
    (void)object;
    return add_sorter(tokenizer, &bert);
}

static stc_status load_whitespace_split(stc_tokenizer *tokenizer, const json_t *object) {
    static const sorter at_spaces = {.dropped = &stc_white_space};
    (void)object;
    return add_sorter(tokenizer, &at_spaces);
}

static stc_status load_metaspace(stc_tokenizer *tokenizer, const json_t *object) {
    STC_TRY(require_characters(tokenizer));
    return stc_metaspace_load(tokenizer, object);
}

const stc_component stc_pre_tokenizers[] = {
    {"BertPreTokenizer", load_bert},
    {"ByteLevel", load_byte_level},
    {"Digits", load_digits},
    {"Metaspace", load_metaspace},
    {"Split", load_split},
    {"WhitespaceSplit", load_whitespace_split},
    {0},
};

#include "io/jinja/builtins/builtin.h"

#include "io/text/utf8.h"

static jinja_value change_case(jinja_context *c, const jinja_call *call) {
    return stc_jinja_change_case(c, stc_jinja_str(c, call->self), (jinja_case)call->variant);
}

static bool parts_words(int32_t point) {
    return stc_jinja_is_space(point) || (point && point < 0x80 && strchr("-({[<", point));
}

// Not str.title(), which would start a word after an apostrophe.
static jinja_value title(jinja_context *c, const jinja_call *call) {
    jinja_value string = stc_jinja_str(c, call->self);
    int64_t text_start = c->text->size;
    for (int64_t at = 0; at < string.size;) {
        int64_t start = at;
        bool in_word = !parts_words(stc_utf8_next(string.bytes, &at));
        int64_t second = at;
        for (int64_t next = at;
             in_word && at < string.size && !parts_words(stc_utf8_next(string.bytes, &next));)
            at = next;
        stc_jinja_write_str(
            c, stc_jinja_change_case(c, stc_jinja_substring(string, start, second), JINJA_UPPER));
        stc_jinja_write_str(
            c, stc_jinja_change_case(c, stc_jinja_substring(string, second, at), JINJA_LOWER));
    }
    return stc_jinja_take(c, text_start);
}

static jinja_value trim(jinja_context *c, const jinja_call *call) {
    return stc_jinja_strip(c, stc_jinja_str(c, call->self), call->at[0], JINJA_BOTH_SIDES);
}

static jinja_value center(jinja_context *c, const jinja_call *call) {
    return stc_jinja_pad(c, stc_jinja_str(c, call->self),
                         stc_jinja_or(call->at[0], stc_jinja_int(80)), (jinja_value){0},
                         JINJA_BOTH_SIDES);
}

static jinja_value string(jinja_context *c, const jinja_call *call) {
    return stc_jinja_str(c, call->self);
}

static jinja_value safe(jinja_context *c, const jinja_call *call) {
    return stc_jinja_marked(stc_jinja_str(c, call->self), true);
}

static jinja_value escape(jinja_context *c, const jinja_call *call) {
    bool forced = call->variant;
    return stc_jinja_escape(c, stc_jinja_marked(call->self, call->self.markup && !forced));
}

static jinja_value replace(jinja_context *c, const jinja_call *call) {
    int64_t most = stc_jinja_is_given(call->at[2]) ? stc_jinja_need_int(c, call->at[2]) : -1;
    return stc_jinja_replace(c, stc_jinja_marked(stc_jinja_str(c, call->self), false),
                             stc_jinja_str(c, call->at[0]), stc_jinja_str(c, call->at[1]), most);
}

static jinja_value format(jinja_context *c, const jinja_call *call) {
    jinja_arguments given = call->given;
    if (given.values.size && given.keywords.size)
        stc_jinja_fail(c, "`format` takes values or keywords, and not both");
    return stc_jinja_percent_format(c, stc_jinja_str(c, call->self),
                                    given.keywords.size ? given.keywords : given.values);
}

static jinja_value spaces_or_string(jinja_context *c, jinja_value width) {
    return width.kind == JINJA_STRING
               ? width
               : stc_jinja_repeat(c, stc_jinja_text(" "), stc_jinja_need_int(c, width));
}

static jinja_value indent(jinja_context *c, const jinja_call *call) {
    jinja_value text = stc_jinja_need_string(c, call->self);
    jinja_value margin = spaces_or_string(c, stc_jinja_or(call->at[0], stc_jinja_int(4)));
    if (margin.markup && !text.markup)
        stc_jinja_unsupported(c, "indenting with a string that is marked safe");
    jinja_value lines =
        stc_jinja_split_lines(c, stc_jinja_concatenate(c, text, stc_jinja_text("\n")), false);
    int64_t start = c->text->size;
    for (int index = 0; index < lines.size; index++) {
        stc_jinja_write_text(c, index ? "\n" : "");
        if (index ? lines.items[index].size || stc_jinja_truth(c, call->at[2])
                  : stc_jinja_truth(c, call->at[1]))
            stc_jinja_write_str(c, margin);
        stc_jinja_write_str(c, lines.items[index]);
    }
    return stc_jinja_marked(stc_jinja_take(c, start), text.markup);
}

static jinja_value truncated(jinja_context *c, const jinja_call *call) {
    int64_t length = stc_jinja_need_int(c, stc_jinja_or(call->at[0], stc_jinja_int(255)));
    double leeway = stc_jinja_is_given(call->at[3]) ? stc_jinja_need_real(c, call->at[3]) : 5;
    jinja_value end = stc_jinja_need_string(c, stc_jinja_or(call->at[2], stc_jinja_text("...")));
    if (length < stc_jinja_length(c, end) || leeway < 0)
        stc_jinja_fail(
            c, "`truncate` needs a length that holds its ending, and a leeway of 0 or more");
    if ((double)(stc_jinja_length(c, call->self) - length) <= leeway)
        return call->self;
    jinja_value kept =
        stc_jinja_slice(c, stc_jinja_need_string(c, call->self), stc_jinja_none(),
                        stc_jinja_int(length - stc_jinja_length(c, end)), stc_jinja_none());
    if (!stc_jinja_truth(c, call->at[1]))
        kept = stc_jinja_split(c, kept, stc_jinja_text(" "), 1, true).items[0];
    return stc_jinja_calculate(c, JINJA_ADD, kept, end);
}

static jinja_value count_words(jinja_context *c, const jinja_call *call) {
    int64_t count = 0;
    bool was_in_word = false;
    jinja_iterator *characters = stc_jinja_iterate(c, stc_jinja_str(c, call->self));
    for (jinja_value character; stc_jinja_next(c, characters, &character);) {
        bool in_word =
            character.bytes[0] == '_' || stc_jinja_is_all(c, character, JINJA_ALL_ALPHANUMERIC);
        count += in_word && !was_in_word;
        was_in_word = in_word;
    }
    return stc_jinja_int(count);
}

// transformers' own, which unlike Jinja's escapes no HTML and sorts no keys.
static jinja_value to_json(jinja_context *c, const jinja_call *call) {
    bool indented = stc_jinja_is_given(call->at[1]) && call->self.kind != JINJA_STRING;
    jinja_json_style style = {
        .indent = indented ? spaces_or_string(c, call->at[1]) : stc_jinja_none(),
        .comma = stc_jinja_text(indented ? "," : ", "),
        .colon = stc_jinja_text(": "),
        .ascii = stc_jinja_truth(c, call->at[0]),
        .sorted = stc_jinja_truth(c, call->at[3]),
    };
    if (stc_jinja_is_given(call->at[2])) {
        jinja_value separators = stc_jinja_list(c, call->at[2]);
        if (separators.size != 2)
            stc_jinja_fail(c, "`tojson` takes two separators");
        style.comma = stc_jinja_need_string(c, separators.items[0]);
        style.colon = stc_jinja_need_string(c, separators.items[1]);
    }
    if (style.indent.markup || style.comma.markup || style.colon.markup)
        stc_jinja_unsupported(c, "laying JSON out with a string that is marked safe");
    return stc_jinja_to_json(c, call->self, &style);
}

const jinja_builtin stc_jinja_text_filters[] = {
    {"capitalize", change_case, "", 0, JINJA_CAPITALIZED},
    {"center", center, "width", 0, 0},
    {"e", escape, "", 0, false},
    {"escape", escape, "", 0, false},
    {"forceescape", escape, "", 0, true},
    {"format", format, NULL, 0, 0},
    {"indent", indent, "width first blank", 0, 0},
    {"lower", change_case, "", 0, JINJA_LOWER},
    {"replace", replace, "old new count", 2, 0},
    {"safe", safe, "", 0, 0},
    {"string", string, "", 0, 0},
    {"title", title, "", 0, 0},
    {"tojson", to_json, "ensure_ascii indent separators sort_keys", 0, 0},
    {"trim", trim, "chars", 0, 0},
    {"truncate", truncated, "length killwords end leeway", 0, 0},
    {"upper", change_case, "", 0, JINJA_UPPER},
    {"wordcount", count_words, "", 0, 0},
    {0},
};

#include "io/tokenizer/chat/chat.h"

#include "base/file.h"
#include "base/memory.h"
#include "io/text/utf8.h"
#include "io/tokenizer/chat/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Part of the digest. Raise it whenever a chat gets other ids or labels than before.
enum { METHOD_VERSION = 2 };

// ---- The date ----

// Dates are as strftime's "%d %b %Y" in the C locale, whichever the program has set.
static const char months[] = "JanFebMarAprMayJunJulAugSepOctNovDec";

static void write_today(char *out, size_t size) {
    time_t now = time(NULL);
    struct tm today = {0};
    localtime_r(&now, &today);
    snprintf(out, size, "%02d %.3s %d", today.tm_mday, &months[3L * today.tm_mon],
             1900 + today.tm_year);
}

// It gives the day's start.
static bool parse_date(const char *text, struct tm *out_time) {
    char *rest = NULL;
    long day = strtol(text, &rest, 10);
    for (int month = 0; month < 12 && *rest == ' ' && day >= 1 && day <= 31; month++) {
        if (strncmp(rest + 1, &months[3L * month], 3) != 0)
            continue;
        long year = strtol(rest + 4, &rest, 10);
        if (*rest || year < 1970 || year > 9999)
            return false;
        struct tm start = {.tm_mday = (int)day, .tm_mon = month, .tm_year = (int)year - 1900};
        return gmtime_r(&(time_t){timegm(&start)}, out_time) && out_time->tm_mday == day;
    }
    return false;
}

bool stc_chat_reads(const stc_chat *chat, const char *variable) {
    const stc_template *for_tools = chat->for_tools.renderer.template;
    return stc_template_mentions(chat->usual.renderer.template, variable) ||
           (for_tools && stc_template_mentions(for_tools, variable));
}

// Llama 3.1 and 3.2 write `date_string` as it is.
static stc_status set_date(stc_chat *chat, const char *date) {
    bool reads_clock = stc_chat_reads(chat, "strftime_now"),
         takes_text = stc_chat_reads(chat, "date_string");
    if (date && (reads_clock || takes_text))
        snprintf(chat->date, sizeof chat->date, "%s", date);
    if (reads_clock && !chat->date[0])
        write_today(chat->date, sizeof chat->date);
    bool sets_clock = reads_clock && parse_date(chat->date, &chat->usual.renderer.options.now);
    chat->for_tools.renderer.options = chat->usual.renderer.options;
    if (sets_clock || !chat->date[0])
        return STC_OK;
    stc_view text = stc_view_of(chat->date);
    STC_REQUIRE(takes_text && stc_utf8_valid_size(text.bytes, text.size) == text.size,
                "\"%s\" is no date; write it as \"26 Jul 2024\"", chat->date);
    return stc_set_member(chat->variables, "date_string", json_string(chat->date));
}

// One that a template has in its own text is what it writes where it would write `date_string`.
static stc_status find_fixed_date(stc_chat *chat) {
    static const char word[] = "Kd1x";
    if (chat->date[0] || !stc_chat_reads(chat, "date_string"))
        return STC_OK;
    stc_chat_layout other = {0};
    json_t *arguments = json_pack("{ss}", "date_string", word);
    stc_status status = arguments ? stc_chat_layout_learn(&chat->usual.renderer, arguments, &other)
                                  : stc_out_of_memory();
    stc_view before = stc_view_before(other.sample, stc_view_of(word));
    stc_view after = stc_view_after(other.sample, stc_view_of(word)),
             sample = chat->usual.layout.sample;
    int64_t size = sample.size - before.size - after.size;
    if (size > 0 && size < (int64_t)sizeof chat->date && stc_view_starts_with(sample, before) &&
        stc_view_starts_with(stc_view_from(sample, before.size + size), after))
        memcpy(chat->date, sample.bytes + before.size, (size_t)size);
    stc_chat_layout_clear(&other);
    json_decref(arguments);
    return status;
}

// ---- Making one ----

static const char *format_in(stc_heap *heap, const char *format, ...) STC_PRINTF(2);
static const char *format_in(stc_heap *heap, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = stc_heap_format(heap, format, arguments);
    va_end(arguments);
    return text;
}

static stc_status parse(stc_chat *chat, const char *source, const char *name,
                        stc_chat_template *template) {
    stc_chat_renderer *renderer = &template->renderer;
    STC_TRY(stc_heap_status(&chat->heap));
    *renderer = (stc_chat_renderer){
        .source = stc_view_of(stc_heap_string(&chat->heap, source)), name, chat->variables};
    STC_TRY(stc_heap_status(&chat->heap));
    return stc_status_wrap(stc_template_parse(source, renderer->source.size, &renderer->template),
                           "%s", name);
}

// A template for tools that we cannot run is refused only where there are tools.
static stc_status parse_own(stc_chat *chat, const char *for_tools) {
    const stc_tokenizer *tokenizer = chat->tokenizer;
    const char *name =
        tokenizer->chat_template_path
            ? format_in(&chat->heap, "the chat template %s", tokenizer->chat_template_path)
            : format_in(&chat->heap, "the chat template of %s", tokenizer->source);
    STC_TRY(parse(chat, tokenizer->chat_template, name, &chat->usual));
    if (!for_tools)
        return STC_OK;
    name = format_in(&chat->heap, "the chat template \"tool_use\" of %s", tokenizer->source);
    stc_status status = parse(chat, for_tools, name, &chat->for_tools);
    if (stc_status_code(status) != STC_INVALID)
        return status;
    chat->for_tools.why_unusable = status;
    return STC_OK;
}

static stc_status learn(stc_chat_template *template, bool is_for_tools) {
    if (!template->renderer.template)
        return STC_OK;
    template->renderer.needs_tools = is_for_tools;
    return stc_chat_layout_learn(&template->renderer, NULL, &template->layout);
}

static stc_status list_markers(stc_chat *chat) {
    stc_view sample = chat->usual.layout.sample, rest = sample;
    for (stc_view each; (each = stc_first_marker(rest)).size; rest = stc_view_past(rest, each))
        if (stc_view_find(sample, each).bytes == each.bytes)
            (void)STC_PUSH(&chat->heap, &chat->markers,
                           format_in(&chat->heap, "%.*s", (int)each.size, each.bytes));
    (void)STC_PUSH(&chat->heap, &chat->markers, NULL);
    return stc_heap_status(&chat->heap);
}

static stc_status prepare(stc_chat *chat, const stc_chat_family *plain, const char *date) {
    const char *for_tools = NULL;
    chat->variables = json_object();
    if (!chat->variables)
        return stc_out_of_memory();
    STC_TRY(stc_read_chat_settings(chat->tokenizer, &chat->heap, chat->variables, &for_tools));
    STC_TRY(plain ? parse(chat, plain->template,
                          format_in(&chat->heap, "the chat template %s", plain->name), &chat->usual)
                  : parse_own(chat, for_tools));
    STC_TRY(set_date(chat, date));
    STC_TRY(learn(&chat->usual, false));
    STC_TRY(learn(&chat->for_tools, true));
    chat->family = stc_chat_family_of(&chat->usual.layout);
    STC_TRY(find_fixed_date(chat));
    return list_markers(chat);
}

// With no family it is the tokenizer's own.
static stc_status create(const stc_tokenizer *tokenizer, const stc_chat_family *plain,
                         const char *date, stc_chat **out_chat) {
    stc_chat *chat = stc_allocate(1, sizeof *chat);
    if (!chat)
        return stc_out_of_memory();
    *chat = (stc_chat){.tokenizer = tokenizer, .is_own = !plain};
    stc_status status = prepare(chat, plain, date);
    if (status)
        stc_chat_destroy(chat);
    else
        *out_chat = chat;
    return status;
}

stc_status stc_chat_create(const stc_tokenizer *tokenizer, const stc_chat_options *options,
                           stc_chat **out_chat) {
    static const char way_out[] = "choose one with --chat-template chatml, llama3 or FILE";
    *out_chat = NULL;
    const char *name = options ? options->template_name : NULL;
    const char *date = options ? options->date : NULL;
    const stc_chat_family *family = name ? stc_chat_family_named(name) : NULL;
    STC_REQUIRE(!name || family, "there is no chat template \"%s\"; %s", name, way_out);
    STC_REQUIRE(name || tokenizer->chat_template, "the tokenizer %s has no chat template; %s",
                tokenizer->source, way_out);
    STC_REQUIRE(!date || strlen(date) < sizeof(*out_chat)->date,
                "the date \"%.40s...\" is too long; write it as \"26 Jul 2024\"", date);
    if (!family)
        return create(tokenizer, NULL, date, out_chat);
    if (tokenizer->chat_template)
        STC_TRY(stc_status_ignore(create(tokenizer, NULL, date, out_chat), STC_INVALID));
    if (*out_chat && (*out_chat)->family == family)
        return STC_OK;
    stc_chat_destroy(*out_chat);
    *out_chat = NULL;
    return create(tokenizer, family, date, out_chat);
}

static void clear_template(stc_chat_template *template) {
    stc_template_destroy(template->renderer.template);
    stc_chat_layout_clear(&template->layout);
    stc_status_free(template->why_unusable);
}

void stc_chat_destroy(stc_chat *chat) {
    if (!chat)
        return;
    clear_template(&chat->usual);
    clear_template(&chat->for_tools);
    json_decref(chat->variables);
    stc_heap_clear(&chat->heap);
    stc_free(chat);
}

// ---- Questions ----

const char *stc_chat_name(const stc_chat *chat) {
    return chat->family ? chat->family->name : "custom";
}

const char *stc_chat_date(const stc_chat *chat) {
    return chat->date[0] ? chat->date : NULL;
}

int32_t stc_chat_end_of_turn(const stc_chat *chat) {
    const stc_added_token *token =
        stc_added_token_find(chat->tokenizer, stc_chat_end_of_turn_text(chat));
    return token ? token->id : STC_NO_TOKEN;
}

int32_t stc_chat_end_of_calls(const stc_chat *chat) {
    const stc_chat_template *template =
        chat->for_tools.renderer.template ? &chat->for_tools : &chat->usual;
    const char *text = template->layout.end_of_calls;
    const stc_added_token *token = text ? stc_added_token_find(chat->tokenizer, text) : NULL;
    return token ? token->id : STC_NO_TOKEN;
}

const char *stc_chat_end_of_turn_text(const stc_chat *chat) {
    const char *learnt = chat->usual.layout.end_of_turn;
    return chat->family ? chat->family->end_of_turn : learnt ? learnt : "";
}

const char *const *stc_chat_markers(const stc_chat *chat) {
    return chat->family ? chat->family->markers : chat->markers.items;
}

bool stc_chat_mentions(const stc_chat *chat, const char *word) {
    return stc_view_has_word(chat->usual.renderer.source, word) ||
           stc_view_has_word(chat->for_tools.renderer.source, word);
}

stc_status stc_chat_save(const stc_chat *chat, const char *folder) {
    if (chat->is_own)
        return STC_OK;
    stc_path path;
    stc_view source = chat->usual.renderer.source;
    STC_TRY(stc_path_join(folder, stc_tokenizer_files()[STC_CHAT_TEMPLATE], &path));
    return stc_file_write(path.text, source.bytes, (size_t)source.size);
}

static uint64_t add_to_digest(uint64_t digest, stc_view text) {
    digest = stc_digest_bytes(digest, (const char *)&text.size, sizeof text.size);
    return text.size ? stc_digest_bytes(digest, text.bytes, text.size) : digest;
}

// The special tokens that it reads count in any order.
uint64_t stc_chat_digest(const stc_chat *chat) {
    uint64_t digest = chat->tokenizer->digest + METHOD_VERSION;
    json_t *variables = chat->variables;
    for (void *at = json_object_iter(variables); at; at = json_object_iter_next(variables, at)) {
        const char *key = json_object_iter_key(at);
        if (stc_chat_reads(chat, key) && strcmp(key, "date_string") != 0)
            digest += add_to_digest(add_to_digest(0, stc_view_of(key)),
                                    stc_string_view(json_object_iter_value(at)));
    }
    digest = add_to_digest(digest, chat->usual.renderer.source);
    digest = add_to_digest(digest, chat->for_tools.renderer.source);
    return add_to_digest(digest, stc_view_of(chat->date));
}

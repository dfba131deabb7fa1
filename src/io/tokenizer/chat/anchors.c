#include "io/tokenizer/chat/anchors.h"

#include "base/integer.h"
#include "io/text/utf8.h"
#include "io/tokenizer/chat/tags.h"

#include <string.h>

// ---- Tagging a text ----

// Which texts get an anchor, beside those that spell a delimiter.
typedef enum reach { EVEN_EMPTY_TEXTS, ALL_WORDS, NO_TEXTS } reach;

typedef struct tagger {
    stc_view source; // of the template
    stc_tag_key key;
    const stc_delimiter *delimiters;
    int delimiter_count;
    bool starts_delimiter[256];
    reach reach;
    bool is_in_reply;
    int number; // the message's index plus one. A tag has twice that, plus one in an empty text
    int64_t tags, empty_tags;
    stc_buffer scratch;
} tagger;

// A template may look for a word of its own in a text, as for </think>, which a tag there or after
// it would hide.
static bool may_split_a_keyword(const tagger *t, stc_view text, int64_t at) {
    for (int64_t start = stc_max(at - 3, 0); start < at && start + 3 <= text.size; start++)
        if (stc_view_find(t->source, (stc_view){text.bytes + start, 3}).size)
            return true;
    return false;
}

// It follows a character that no trimming removes. It is 0 if there is none.
static int64_t place_anchor(const tagger *t, stc_view text) {
    stc_view rest = stc_view_trim_end(text);
    int64_t last = rest.size;
    for (int tries = 0; tries < 64 && rest.size; tries++) {
        if (!may_split_a_keyword(t, text, rest.size))
            return rest.size;
        stc_utf8_previous(rest.bytes, &rest.size);
        rest = stc_view_trim_end(rest);
    }
    return last;
}

// Where the tag of a delimiter that starts at `at` goes, or 0 if none starts there.
static int64_t place_in_delimiter(const tagger *t, stc_view text, int64_t at, stc_text_range core) {
    for (int index = 0; index < t->delimiter_count; index++) {
        stc_view delimiter = t->delimiters[index].text;
        if (!stc_view_starts_with(stc_view_from(text, at), delimiter))
            continue;
        int64_t size = stc_view_trim_end(delimiter).size;
        if (size)
            return at + size;
        if (at > core.start && at < core.end)
            return at + delimiter.size;
    }
    return 0;
}

static stc_status put_up_to(tagger *t, stc_view text, int64_t *done, int64_t place) {
    if (place <= *done)
        return STC_OK;
    STC_TRY(stc_buffer_append(&t->scratch, text.bytes + *done, place - *done));
    *done = place;
    t->tags++;
    return stc_put_tag(&t->scratch, &t->key, 2 * t->number);
}

static stc_status tag_string(tagger *t, json_t *string, bool anchored, json_t **out_tagged) {
    stc_view text = stc_string_view(string);
    stc_text_range core = {text.size - stc_view_trim_start(text).size,
                           stc_view_trim_end(text).size};
    int64_t anchor = anchored ? place_anchor(t, text) : 0, done = 0;
    t->scratch.size = 0;
    for (int64_t at = 0; at < text.size; at++) {
        if (!t->starts_delimiter[(uint8_t)text.bytes[at]])
            continue;
        int64_t place = place_in_delimiter(t, text, at, core);
        STC_TRY(put_up_to(t, text, &done, anchor <= place ? anchor : 0));
        STC_TRY(put_up_to(t, text, &done, place));
    }
    STC_TRY(put_up_to(t, text, &done, anchor));
    if (done)
        STC_TRY(stc_buffer_append(&t->scratch, text.bytes + done, text.size - done));
    if (anchored && !text.size && !t->is_in_reply && t->reach == EVEN_EMPTY_TEXTS) {
        STC_TRY(stc_put_tag(&t->scratch, &t->key, 2 * t->number + 1));
        t->tags++;
        t->empty_tags++;
    }
    *out_tagged = t->scratch.size ? json_stringn_nocheck(t->scratch.bytes, (size_t)t->scratch.size)
                                  : json_incref(string);
    return *out_tagged ? STC_OK : stc_out_of_memory();
}

// ---- Anchors ----

static bool holds_words_of_a_turn(const char *key) {
    static const char *const keys[] = {"content", "reasoning_content", "reasoning", "thinking",
                                       "arguments"};
    for (int index = 0; index < STC_COUNT(keys); index++)
        if (strcmp(key, keys[index]) == 0)
            return true;
    return false;
}

// Each string in it is replaced, within copies of what holds it. Records nest only so deep.
static stc_status tag_value(tagger *t, json_t *value, bool anchored, json_t **out_tagged) {
    if (json_is_string(value))
        return tag_string(t, value, anchored, out_tagged);
    bool holds_more = json_is_array(value) || json_is_object(value);
    json_t *copy = *out_tagged = holds_more ? stc_copy_container(value) : json_incref(value);
    if (value && !copy)
        return stc_out_of_memory();
    stc_status status = STC_OK;
    for (size_t at = 0; at < json_array_size(copy) && !status; at++) {
        json_t *item = NULL;
        status = tag_value(t, json_array_get(copy, at), anchored, &item);
        if (item)
            json_array_set_new(copy, at, item);
    }
    for (void *at = json_object_iter(copy); at && !status; at = json_object_iter_next(copy, at)) {
        const char *key = json_object_iter_key(at);
        bool is_anchored = anchored
                               ? strcmp(key, "type") != 0
                               : t->reach != NO_TEXTS && t->number && holds_words_of_a_turn(key);
        json_t *item = NULL;
        status = tag_value(t, json_object_iter_value(at), is_anchored, &item);
        if (item)
            json_object_iter_set_new(copy, at, item);
    }
    return status;
}

static stc_status tag_request(tagger *t, stc_chat_request request, stc_chat_request *tagged) {
    t->number = 0;
    STC_TRY(tag_value(t, request.tools, false, &tagged->tools));
    STC_TRY(tag_value(t, request.documents, false, &tagged->documents));
    STC_TRY(tag_value(t, request.arguments, false, &tagged->arguments));
    tagged->messages = json_array();
    for (size_t at = 0; at < json_array_size(request.messages); at++) {
        json_t *message = NULL;
        t->number++;
        t->is_in_reply = stc_message_is_from(json_array_get(request.messages, at), "assistant");
        stc_status status = tag_value(t, json_array_get(request.messages, at), false, &message);
        if (json_array_append_new(tagged->messages, message) && !status)
            status = stc_out_of_memory();
        STC_TRY(status);
    }
    return STC_OK;
}

// Whether the two differ only by tags.
static bool read_anchors(const tagger *t, stc_view tagged, stc_view text, stc_heap *heap,
                         stc_anchors *anchors) {
    int64_t at = 0;
    stc_view before;
    for (int number; (number = stc_take_tag(&tagged, &t->key, &before)) >= 0;) {
        if (number / 2 > t->number ||
            (before.size && !stc_view_starts_with(stc_view_from(text, at), before)))
            return false;
        at += before.size;
        (void)STC_PUSH(heap, &anchors->list,
                       (stc_anchor){at + number % 2, number / 2 - 1, number % 2});
    }
    return tagged.size == text.size - at &&
           memcmp(tagged.bytes, text.bytes + at, (size_t)tagged.size) == 0;
}

static stc_status try_tags(tagger *t, const stc_chat_renderer *renderer, stc_chat_request request,
                           stc_view text, stc_heap *heap, stc_anchors *anchors, bool *out_agree) {
    stc_chat_request tagged = {.generation_prompt = request.generation_prompt};
    stc_rendering rendering = {0};
    *anchors = (stc_anchors){.are_complete = t->reach != NO_TEXTS};
    t->tags = t->empty_tags = 0;
    stc_status status = tag_request(t, request, &tagged);
    if (!status && t->tags)
        status = stc_render_chat(renderer, tagged, &rendering);
    *out_agree = !status &&
                 (!t->tags || read_anchors(t, stc_rendered_text(&rendering), text, heap, anchors));
    stc_chat_request_release(&tagged);
    stc_rendering_clear(&rendering);
    STC_TRY(stc_status_ignore(status, STC_INVALID));
    return stc_heap_status(heap);
}

// Tags make a difference to a template that compares texts or measures them.
stc_status stc_find_anchors(const stc_chat_renderer *renderer, const stc_chat_layout *layout,
                            stc_chat_request request, stc_view text, stc_heap *heap,
                            stc_anchors *out_anchors) {
    tagger t = {renderer->source, stc_choose_tag_key(text), .reach = EVEN_EMPTY_TEXTS};
    if (layout) {
        t.delimiters = layout->delimiters;
        t.delimiter_count = layout->count;
    }
    for (int index = 0; index < t.delimiter_count; index++)
        t.starts_delimiter[(uint8_t)*t.delimiters[index].text.bytes] = true;
    bool agree = false;
    stc_status status = STC_OK;
    for (; t.reach <= NO_TEXTS && !status && !agree; t.reach++)
        if (t.reach != ALL_WORDS || t.empty_tags)
            status = try_tags(&t, renderer, request, text, heap, out_anchors, &agree);
    stc_buffer_clear(&t.scratch);
    STC_TRY(status);
    STC_REQUIRE(agree,
                "a text of the chat spells what starts or ends a reply under %s, which rewrites "
                "that text, so the replies cannot be found; remove that from the text",
                renderer->name);
    return STC_OK;
}

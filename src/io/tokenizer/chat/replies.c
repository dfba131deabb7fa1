// A reply runs from a header to the next end of a turn. Anchors tell which of those the chat's own
// texts only spell, and which message a reply is. They also check the result: each anchor of the
// assistant's must lie within a reply, and no other may.
#include "io/tokenizer/chat/replies.h"

#include "base/integer.h"
#include "io/tokenizer/chat/anchors.h"

typedef struct finder {
    const stc_chat_layout *layout;
    const char *name; // of the template
    stc_chat_request request;
    const bool *scored;
    stc_view text;
    stc_anchors anchors;
    stc_heap *heap;
    stc_text_ranges *replies;

    int count;        // of messages
    bool *is_reply;   // for each
    bool *is_found;   // likewise
    int next_anchor;  // those before it have been passed
    int reached;      // the last message that the text so far is known to hold, or -1
    int turn;         // of the last reply, or -1
    int64_t last_end; // of that reply
} finder;

static stc_status refuse(const finder *f, const char *what, int message) {
    return stc_fail(
        STC_INVALID,
        "message %d %s under %s, so the replies cannot be found; mark them with "
        "{%% generation %%} in a copy of the template, and give that to --chat-template",
        message + 1, what, f->name);
}

// ---- Whose a stretch is ----

static bool is_scored(const finder *f, int turn) {
    return !f->scored || f->scored[turn];
}

static bool is_of_a_reply(const finder *f, stc_anchor anchor) {
    return anchor.message != STC_NO_MESSAGE && f->is_reply[anchor.message];
}

static stc_status pass_anchors(finder *f, int64_t up_to, bool may_hold_replies) {
    for (; f->next_anchor < f->anchors.list.count; f->next_anchor++) {
        stc_anchor anchor = f->anchors.list.items[f->next_anchor];
        if (anchor.at > up_to)
            break;
        if (!may_hold_replies && is_of_a_reply(f, anchor))
            return refuse(f, "is written without the header or after the end of a reply",
                          anchor.message);
        f->reached = (int)stc_max(f->reached, anchor.message);
    }
    return STC_OK;
}

// The message of the next anchor that is not of an earlier one, as a system prompt's may be.
static int next_anchored_message(const finder *f) {
    for (int index = f->next_anchor; index < f->anchors.list.count; index++)
        if (f->anchors.list.items[index].message > f->reached)
            return f->anchors.list.items[index].message;
    return f->count;
}

// The assistant's first turn that has not been reached, and comes before `limit`. Or -1.
static int next_turn(const finder *f, int limit) {
    for (int turn = f->reached + 1; turn < limit && turn < f->count; turn++)
        if (f->is_reply[turn])
            return turn;
    return -1;
}

// That of its first anchor if it is the assistant's, or else -1.
static int anchored_turn(const finder *f, int64_t end) {
    if (f->next_anchor == f->anchors.list.count)
        return -1;
    stc_anchor first = f->anchors.list.items[f->next_anchor];
    return first.at <= end && is_of_a_reply(f, first) ? first.message : -1;
}

static stc_status check_within(const finder *f, int turn, int64_t end, bool may_hold_others) {
    for (int index = f->next_anchor; index < f->anchors.list.count; index++) {
        stc_anchor anchor = f->anchors.list.items[index];
        if (anchor.at > end)
            break;
        if (!is_of_a_reply(f, anchor) && !may_hold_others)
            return refuse(f, "does not end before what follows it", turn);
        STC_REQUIRE(!is_of_a_reply(f, anchor) || is_scored(f, anchor.message) == is_scored(f, turn),
                    "%s writes messages %d and %d as one turn, but only one of them is to be "
                    "scored; score both or neither",
                    f->name, turn + 1, anchor.message + 1);
    }
    return STC_OK;
}

static stc_status add_reply(finder *f, int turn, stc_text_range range, bool may_hold_others) {
    STC_TRY(check_within(f, turn, range.end, may_hold_others));
    int first = f->next_anchor;
    STC_TRY(pass_anchors(f, range.end, true));
    for (int index = first; index < f->next_anchor; index++)
        if (is_of_a_reply(f, f->anchors.list.items[index]))
            f->is_found[f->anchors.list.items[index].message] = true;
    f->is_found[turn] = true;
    f->reached = (int)stc_max(f->reached, turn);
    range.start = stc_max(range.start, f->last_end);
    f->turn = turn;
    f->last_end = stc_max(range.end, f->last_end);
    if (is_scored(f, turn) && range.start < range.end)
        (void)STC_PUSH(f->heap, f->replies, range);
    return stc_heap_status(f->heap);
}

// ---- Between delimiters ----

// Those of empty texts do not count.
static bool has_anchor_within(const finder *f, int64_t start, int64_t end) {
    int low = 0, high = f->anchors.list.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (f->anchors.list.items[middle].at <= start)
            low = middle + 1;
        else
            high = middle;
    }
    while (low < f->anchors.list.count && f->anchors.list.items[low].at <= end &&
           f->anchors.list.items[low].is_empty)
        low++;
    return low < f->anchors.list.count && f->anchors.list.items[low].at <= end;
}

// The size of the longest that the template itself wrote there, or 0.
static int64_t delimiter_at(const finder *f, int64_t at, bool opens) {
    int64_t size = 0;
    for (int index = 0; index < f->layout->count && at < f->text.size; index++) {
        const stc_delimiter *each = &f->layout->delimiters[index];
        if (*each->text.bytes == f->text.bytes[at] && each->opens == opens &&
            stc_view_starts_with(stc_view_from(f->text, at), each->text) &&
            !has_anchor_within(f, at, at + each->text.size))
            size = stc_max(size, each->text.size);
    }
    return size;
}

// With no end of a turn, it stops at the next header or with the text.
static int64_t find_end(const finder *f, int64_t at, bool *out_is_closed) {
    for (; at < f->text.size; at++) {
        int64_t size = delimiter_at(f, at, false);
        *out_is_closed = size;
        if (size || delimiter_at(f, at, true))
            return at + size;
    }
    *out_is_closed = false;
    return at;
}

static bool reply_comes_next(const finder *f) {
    return f->reached + 1 < f->count && f->is_reply[f->reached + 1];
}

// A turn with no anchor has no text. One turn may also be several with nothing between them, as
// gpt-oss's reasoning and its reply.
static int choose_turn(const finder *f, int64_t header, int64_t end) {
    int turn = anchored_turn(f, end), limit = next_anchored_message(f);
    bool adjoins = f->turn >= 0 && header == f->last_end;
    if (turn >= 0)
        return turn;
    if (adjoins && !f->layout->is_open_ended && !reply_comes_next(f))
        return f->turn;
    turn = next_turn(f, limit);
    if (turn < 0 && adjoins)
        return f->turn;
    return turn < 0 && delimiter_at(f, end, true) ? next_turn(f, limit + 1) : turn;
}

// Gives where to go on. A header that no turn of the assistant's can follow starts nothing: it may
// be the end of a question, as [/INST] is, or the generation prompt.
static stc_status take_reply(finder *f, int64_t header, int64_t start, int64_t *out_next) {
    bool is_closed = false;
    int64_t end = find_end(f, start, &is_closed);
    *out_next = start;
    STC_TRY(pass_anchors(f, start, false));
    int turn = choose_turn(f, header, end);
    bool is_prompt = !is_closed && end == f->text.size && anchored_turn(f, end) < 0 &&
                     (f->request.generation_prompt || start == end);
    bool ends_blank_question = !is_closed && !has_anchor_within(f, start, end) &&
                               end < f->text.size && f->anchors.are_complete &&
                               !f->layout->is_open_ended && turn > f->reached + 1;
    bool starts_longer_header = !is_closed && start == end && !f->layout->is_open_ended;
    if (turn < 0 || is_prompt || ends_blank_question || starts_longer_header)
        return STC_OK;
    if (!is_closed && !f->anchors.are_complete && !f->layout->is_open_ended)
        return refuse(f, "does not end as other replies do", turn);
    *out_next = end;
    bool continues = turn == f->turn && header == f->last_end;
    return add_reply(f, turn, (stc_text_range){continues ? header : start, end}, false);
}

// A call with no text among its arguments has no anchor to tell that it was passed over.
static stc_status check_calls_are_found(const finder *f) {
    for (int turn = 0; turn < f->count; turn++)
        if (!f->is_found[turn] &&
            json_object_get(json_array_get(f->request.messages, (size_t)turn), "tool_calls"))
            return refuse(f, "has calls that are written without a header", turn);
    return STC_OK;
}

// Whether the assistant goes on there, after the end of a reply and with no header.
static bool goes_on(const finder *f, int64_t at) {
    bool is_closed = false;
    return f->layout->omits_second_header && reply_comes_next(f) && !delimiter_at(f, at, true) &&
           anchored_turn(f, find_end(f, at, &is_closed)) >= 0;
}

static stc_status scan(finder *f) {
    for (int64_t at = 0; at < f->text.size;) {
        if (at == f->last_end && f->turn >= 0) {
            int64_t next = f->text.size - stc_view_trim_start(stc_view_from(f->text, at)).size;
            if (goes_on(f, next)) {
                STC_TRY(take_reply(f, next, next, &at));
                continue;
            }
        }
        int64_t size = delimiter_at(f, at, true);
        if (size)
            STC_TRY(take_reply(f, at, at + size, &at));
        else
            at++;
    }
    STC_TRY(pass_anchors(f, f->text.size, false));
    return check_calls_are_found(f);
}

// ---- In blocks ----

// A block that stops short of its turn's end takes that in, or the model would never learn to stop.
static stc_text_range block_at(const finder *f, const stc_rendering *rendering, int64_t index) {
    stc_text_range block = rendering->generations[index];
    stc_view within =
        stc_view_trim_end((stc_view){f->text.bytes + block.start, block.end - block.start});
    stc_view rest = stc_view_trim_start(stc_view_from(f->text, block.end));
    int64_t size = 0;
    for (int at = 0; at < f->layout->count; at++) {
        const stc_delimiter *each = &f->layout->delimiters[at];
        stc_view end = stc_view_trim_start(each->text);
        if (!each->opens && stc_view_ends_with(within, end))
            return block;
        if (!each->opens && stc_view_starts_with(rest, end))
            size = stc_max(size, end.size);
    }
    return (stc_text_range){block.start, size ? f->text.size - rest.size + size : block.end};
}

static stc_status take_blocks(finder *f, const stc_rendering *rendering) {
    for (int64_t index = 0; index < rendering->generation_count; index++) {
        stc_text_range block = block_at(f, rendering, index);
        STC_TRY(pass_anchors(f, block.start, true));
        int turn = anchored_turn(f, block.end), limit = next_anchored_message(f);
        if (turn < 0)
            turn = next_turn(f, limit);
        if (turn < 0)
            turn =
                f->reached >= 0 && f->is_reply[f->reached] ? f->reached : next_turn(f, limit + 1);
        STC_REQUIRE(turn >= 0 || f->turn >= 0,
                    "%s has a generation block that is no turn of the assistant's, so it cannot "
                    "score only some of them",
                    f->name);
        STC_TRY(add_reply(f, turn < 0 ? f->turn : turn, block, true));
    }
    return STC_OK;
}

static stc_status take_all_blocks(finder *f, const stc_rendering *rendering) {
    for (int64_t index = 0; index < rendering->generation_count; index++) {
        stc_text_range block = block_at(f, rendering, index);
        block.start = stc_max(block.start, f->last_end);
        f->last_end = stc_max(block.end, f->last_end);
        if (block.start < block.end)
            (void)STC_PUSH(f->heap, f->replies, block);
    }
    return stc_heap_status(f->heap);
}

// ---- The whole ----

stc_status stc_find_replies(const stc_chat_renderer *renderer, const stc_chat_layout *layout,
                            stc_chat_request request, const bool *scored,
                            const stc_rendering *rendering, stc_heap *heap,
                            stc_text_ranges *out_replies) {
    finder f = {layout,
                renderer->name,
                request,
                scored,
                stc_rendered_text(rendering),
                .heap = heap,
                .replies = out_replies,
                .reached = -1,
                .turn = -1};
    f.count = (int)json_array_size(request.messages);
    f.is_reply = STC_NEW(heap, bool, f.count);
    f.is_found = STC_NEW(heap, bool, f.count);
    STC_TRY(stc_heap_status(heap));
    bool has_blocks = stc_template_has_generation_blocks(renderer->template), scores_all = true;
    for (int at = 0; at < f.count; at++) {
        f.is_reply[at] =
            stc_message_is_from(json_array_get(request.messages, (size_t)at), "assistant");
        scores_all &= !f.is_reply[at] || is_scored(&f, at);
    }
    if (has_blocks && scores_all)
        return take_all_blocks(&f, rendering);
    if (!has_blocks && layout->why_unknown)
        return stc_status_append(stc_status_copy(layout->why_unknown),
                                 "; mark the replies with {%% generation %%} in a copy of the "
                                 "template, and give that to --chat-template");
    STC_TRY(
        stc_find_anchors(renderer, has_blocks ? NULL : layout, request, f.text, heap, &f.anchors));
    STC_TRY(has_blocks ? take_blocks(&f, rendering) : scan(&f));
    for (int at = 0; at < f.count && !f.anchors.are_complete; at++)
        STC_REQUIRE(f.is_found[at] || !f.is_reply[at],
                    "%s writes fewer replies than the chat has, and rewrites their texts, so they "
                    "cannot be told apart",
                    f.name);
    return STC_OK;
}

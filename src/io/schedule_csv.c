// PyTorch's schedule CSV: no header, a row for each rank, and cells such as 2F0.
#include "base/file.h"
#include "base/integer.h"
#include "base/memory.h"
#include "io/text/text.h"
#include "pipe/schedule/schedule.h"

#include <string.h>
#include <strings.h>

enum { MOST_BYTES = 16 << 20, MOST_QUOTED = 40 };

_Static_assert(STC_MAX_STAGES == 4096 && STC_MAX_MICRO_BATCHES == 4096, "an error gives these");

// Part of the file, from `at` up to `end`.
typedef struct text {
    const char *at;
    const char *end;
} text;

// Rows and columns count from 1, as in a spreadsheet.
typedef struct row {
    int number;
    STC_LIST(int) columns; // by action
} row;

typedef struct parser {
    stc_schedule *schedule;
    stc_heap heap;
    row *rows; // by rank; a row with no action is no rank
    int row;
    int column;
} parser;

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

// No cell has a comma or a line break in it, so quotes are mere padding.
static text trimmed(text t) {
    while (t.at < t.end && is_one_of(*t.at, " \""))
        t.at++;
    while (t.at < t.end && is_one_of(t.end[-1], " \""))
        t.end--;
    return t;
}

static bool take_word(text *t, const char *word) {
    size_t length = strlen(word);
    bool found = (size_t)(t->end - t->at) >= length && strncasecmp(t->at, word, length) == 0;
    t->at += found ? length : 0;
    return found;
}

// -1 if there is none. It stops growing once it is past every limit.
static int take_number(text *t) {
    int number = -1;
    for (; t->at < t->end && *t->at >= '0' && *t->at <= '9'; t->at++)
        number = (int)stc_min(10 * stc_max(number, 0) + (*t->at - '0'), 1 << 20);
    return number;
}

static stc_status refuse(text cell, const char *reason) {
    char shown[MOST_QUOTED + 1] = "";
    for (int i = 0; i < MOST_QUOTED && cell.at + i < cell.end; i++)
        shown[i] = (char)(cell.at[i] >= ' ' && cell.at[i] <= '~' ? cell.at[i] : '?');
    return stc_fail(STC_INVALID, "'%s%s' %s", shown, cell.end - cell.at > MOST_QUOTED ? "..." : "",
                    reason);
}

// What PyTorch's lowering adds. We derive our own.
static bool is_communication(text t) {
    static const char *const transfers[] = {"SEND_F", "RECV_F", "SEND_B", "RECV_B"};
    if (take_number(&t) < 0)
        return false;
    take_word(&t, "WAIT_");
    for (int i = 0; i < STC_COUNT(transfers); i++)
        if (take_word(&t, transfers[i]))
            return take_number(&t) >= 0 && t.at == t.end;
    return (take_word(&t, "UNSHARD") || take_word(&t, "RESHARD") || take_word(&t, "REDUCE_GRAD")) &&
           t.at == t.end;
}

static stc_status add_action(parser *p, stc_action action) {
    stc_schedule *s = p->schedule;
    if (!s->ranks || p->rows[s->ranks - 1].number != p->row) {
        STC_REQUIRE(s->ranks < STC_MAX_STAGES, "a schedule has at most %d ranks", STC_MAX_STAGES);
        p->rows[s->ranks++].number = p->row;
    }
    int rank = s->ranks - 1;
    int *owner = &s->rank_of_stage[action.stage];
    STC_REQUIRE(*owner < 0 || *owner == rank,
                "%s is for stage %d, which row %d runs; keep a stage in one row",
                stc_action_describe(action).text, action.stage, p->rows[*owner].number);
    *owner = rank;
    s->stages = (int)stc_max(s->stages, action.stage + 1);
    s->micro_batches = (int)stc_max(s->micro_batches, action.micro_batch + 1);
    return STC_PUSH(&s->heap, &s->actions[rank], action) &&
                   STC_PUSH(&p->heap, &p->rows[rank].columns, p->column)
               ? STC_OK
               : stc_out_of_memory();
}

static stc_status parse_action(parser *p, text cell) {
    static const char *const letters[] = {"F", "I", "W", "B"}; // by kind
    text t = cell;
    int stage = take_number(&t);
    int kind = 0;
    while (kind < STC_COUNT(letters) && !take_word(&t, letters[kind]))
        kind++;
    int micro_batch = take_number(&t);
    if (stage < 0 || kind == STC_COUNT(letters) || micro_batch < 0 || t.at != t.end)
        return refuse(
            cell, p->schedule->ranks
                      ? "is no action; write a stage, F, I, W or B, and a micro-batch, as 2F0"
                      : "is no action; a schedule has no header, and its cells are such as 2F0");
    if (stage >= STC_MAX_STAGES || micro_batch >= STC_MAX_MICRO_BATCHES)
        return refuse(cell, "is past the limits; stages and micro-batches are numbered up to 4095");
    return add_action(p, (stc_action){stage, (stc_action_kind)kind, micro_batch});
}

static stc_status parse_cell(parser *p, text cell) {
    if (cell.at == cell.end || is_communication(cell))
        return STC_OK;
    if (*cell.at != '(')
        return parse_action(p, cell);
    const char *middle = memchr(cell.at, ';', (size_t)(cell.end - cell.at));
    const char *close = middle ? memchr(middle, ')', (size_t)(cell.end - middle)) : NULL;
    text rest = {close, cell.end};
    if (!close || !take_word(&rest, ")OVERLAP_F_B") || rest.at != rest.end)
        return refuse(cell, "is no pair of actions; write one as (0F7;7B3)OVERLAP_F_B");
    STC_TRY(parse_action(p, trimmed((text){cell.at + 1, middle})));
    return parse_action(p, trimmed((text){middle + 1, close}));
}

// Spreadsheets also separate cells with tabs or semicolons, but one within a pair is the pair's.
static text take_cell(text *t) {
    const char *start = t->at;
    for (bool in_pair = false;
         t->at < t->end && !is_one_of(*t->at, in_pair ? ",\t\r\n" : ",;\t\r\n"); t->at++)
        in_pair = *t->at == '(' || (in_pair && *t->at != ')');
    return trimmed((text){start, t->at});
}

static stc_status at_cell(stc_status status, int row_number, int column) {
    return stc_status_wrap(status, "row %d, column %d", row_number, column);
}

static stc_status parse(parser *p, text t) {
    for (p->row = p->column = 1; t.at < t.end;) {
        STC_TRY(at_cell(parse_cell(p, take_cell(&t)), p->row, p->column));
        if (take_word(&t, "\r\n") || take_word(&t, "\n") || take_word(&t, "\r")) {
            p->row++;
            p->column = 1;
        } else if (t.at < t.end) {
            t.at++;
            p->column++;
        }
    }
    return STC_OK;
}

static stc_status check(const parser *p) {
    const stc_schedule *s = p->schedule;
    STC_REQUIRE(s->ranks, "it has no actions; give each rank a row of cells such as 2F0");
    for (int stage = 0; stage < s->stages; stage++)
        STC_REQUIRE(s->rank_of_stage[stage] >= 0,
                    "it has stage %d but no stage %d; number the stages from 0, with no gap",
                    s->stages - 1, stage);
    stc_position fault = {.rank = -1};
    stc_status status = stc_schedule_check(s, &fault);
    if (fault.rank < 0)
        return status;
    const row *r = &p->rows[fault.rank];
    return at_cell(status, r->number, r->columns.items[fault.index]);
}

static stc_status read_file(parser *p, stc_text *file) {
    STC_REQUIRE(file->file.size <= MOST_BYTES,
                "it is larger than the limit of %d MiB; use fewer stages or micro-batches",
                MOST_BYTES >> 20);
    stc_schedule *s = p->schedule = stc_allocate(1, sizeof *s);
    if (!s)
        return stc_out_of_memory();
    s->rank_of_stage = STC_NEW(&s->heap, int, STC_MAX_STAGES);
    s->actions = STC_NEW(&s->heap, stc_actions, STC_MAX_STAGES);
    p->rows = STC_NEW(&p->heap, row, STC_MAX_STAGES);
    if (!s->rank_of_stage || !s->actions || !p->rows)
        return stc_out_of_memory();
    for (int stage = 0; stage < STC_MAX_STAGES; stage++)
        s->rank_of_stage[stage] = -1;
    STC_TRY(stc_text_read_rest(file));
    const char *bytes = (const char *)file->bytes;
    STC_TRY(parse(p, (text){bytes, bytes + file->size}));
    return check(p);
}

stc_status stc_schedule_read(const char *path, stc_schedule **out_schedule) {
    stc_text file;
    STC_TRY(stc_text_begin(path, &file));
    parser p = {0};
    stc_status status = stc_status_wrap(read_file(&p, &file), "%s", path);
    stc_text_close(&file);
    stc_heap_clear(&p.heap);
    if (status)
        stc_schedule_destroy(p.schedule);
    else
        *out_schedule = p.schedule;
    return status;
}

stc_status stc_schedule_write(const stc_schedule *schedule, const char *path) {
    stc_writer *writer = NULL;
    STC_TRY(stc_writer_create(path, &writer));
    for (int rank = 0; rank < schedule->ranks; rank++) {
        const stc_actions *actions = &schedule->actions[rank];
        for (int i = 0; i < actions->count; i++)
            stc_writer_print(writer, "%s%s", i ? "," : "",
                             stc_action_describe(actions->items[i]).text);
        stc_writer_print(writer, "\n");
    }
    return stc_writer_finish(writer);
}

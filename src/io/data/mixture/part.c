#include "io/data/mixture/part.h"

#include "base/integer.h"

// A causal model's last token is only a target.
static int64_t end_of_inputs(const stc_part *part, stc_token_span span) {
    return span.end - !part->corpus->options.masked;
}

int64_t stc_part_rows_in(const stc_part *part, stc_token_span span) {
    return stc_divide_up(stc_max(end_of_inputs(part, span) - span.first, 0),
                         part->components->stride);
}

// Takes a span as the split counts.
static void add_span(stc_part *part, const stc_component *component, int64_t first, int64_t end) {
    stc_token_span own = {stc_max(first - component->first_token, 0),
                          stc_min(end - component->first_token, part->corpus->stream.tokens)};
    if (own.end <= own.first)
        return;
    part->spans[part->span_count++] = own;
    part->stream_rows += stc_part_rows_in(part, own);
    part->stream_tokens += own.end - own.first;
}

static void choose_spans(stc_part *part, const stc_component *component, bool is_held_out) {
    const stc_split *split = &part->components->split;
    int64_t end = 0;
    for (const stc_token_span *held = split->spans; held < split->spans + split->span_count;
         held++) {
        add_span(part, component, is_held_out ? held->first : end,
                 is_held_out ? held->end : held->first);
        end = held->end;
    }
    if (!is_held_out)
        add_span(part, component, end, INT64_MAX);
}

typedef struct side {
    const stc_split *split;
    int64_t first_record;
    bool is_held_out;
} side;

static bool has_record(const void *context, int64_t record) {
    const side *own = context;
    return stc_split_holds_record(own->split, own->first_record + record) == own->is_held_out;
}

stc_status stc_part_make(stc_part *part, const stc_components *components, int component,
                         bool is_held_out) {
    const stc_component *of = &components->items[component];
    *part = (stc_part){.components = components, .corpus = &of->corpus};
    choose_spans(part, of, is_held_out);
    side own = {&components->split, of->first_record, is_held_out};
    stc_record_filter filter = {components->options->val_split > 0 ? has_record : NULL, &own};
    STC_TRY(stc_record_rows_make(&part->record_rows, &of->corpus.records,
                                 components->facts.row_length, filter));
    part->rows = part->stream_rows + part->record_rows.sums.rows;
    part->tokens = part->stream_tokens + part->record_rows.tokens;
    return STC_OK;
}

void stc_part_clear(stc_part *part) {
    stc_record_rows_clear(&part->record_rows);
}

stc_token_span stc_part_stream_row(const stc_part *part, int64_t row) {
    const stc_token_span *span = part->spans;
    for (; row >= stc_part_rows_in(part, *span); span++)
        row -= stc_part_rows_in(part, *span);
    int64_t stride = part->components->stride, first = span->first + row * stride;
    return (stc_token_span){first, stc_min(first + stride, end_of_inputs(part, *span))};
}

stc_status stc_part_read_tokens(const stc_part *part, stc_cursor *cursor, int64_t first,
                                int64_t count, int32_t *out_ids) {
    for (const stc_token_span *span = part->spans; span < part->spans + part->span_count; span++) {
        int64_t size = span->end - span->first, taken = stc_max(stc_min(count, size - first), 0);
        STC_TRY(
            stc_id_stream_read(&part->corpus->stream, cursor, span->first + first, taken, out_ids));
        first = stc_max(first - size, 0);
        count -= taken;
        out_ids += taken;
    }
    return stc_record_rows_read_tokens(&part->record_rows, &part->corpus->records, first, count,
                                       out_ids);
}

// Balancing is Graham's longest-processing-time rule: the rows go, costliest first, each to the
// cheapest micro-batch so far. Then rows are swapped so that less padding fills the micro-batches
// up to their sizes.
#include "pipe/row_assignment.h"

#include "base/integer.h"

#include <stdlib.h>

// These keep the work for each row from growing with the batch.
enum {
    MOST_CHOICES = 64, // the micro-batches that a row may go to
    MOST_PARTNERS = 8, // those that a micro-batch may swap with
    MOST_OFFERED = 32, // the rows of each that may be swapped
};

typedef struct stc_candidate_row {
    stc_batch_row row;
    double cost;
    int64_t micro_batch;
} candidate_row;

int64_t stc_row_assignment_bytes(int64_t rows) {
    return stc_size_multiply(rows, sizeof(stc_batch_row) + sizeof(stc_assigned_rows) +
                                       sizeof(candidate_row));
}

stc_status stc_row_assignment_reserve(stc_row_assignment *assignment, stc_heap *heap,
                                      int64_t rows) {
    if (rows <= assignment->capacity)
        return STC_OK;
    stc_row_assignment larger = {.rows = STC_NEW(heap, stc_batch_row, rows),
                                 .micro_batches = STC_NEW(heap, stc_assigned_rows, rows),
                                 .candidates = STC_NEW(heap, candidate_row, rows),
                                 .capacity = rows};
    if (!larger.rows || !larger.micro_batches || !larger.candidates)
        return stc_out_of_memory();
    *assignment = larger;
    return STC_OK;
}

static void add_row(stc_assigned_rows *to, stc_batch_row row, int sign) {
    to->count += sign;
    to->tokens += sign * (int64_t)row.length;
    to->pairs += sign * row.pairs;
}

static void assign_in_order(stc_row_assignment *assignment, int64_t rows, int64_t each) {
    for (int64_t i = 0; i < rows; i++) {
        if (i % each == 0)
            assignment->micro_batches[assignment->count++] = (stc_assigned_rows){.first = i};
        add_row(&assignment->micro_batches[i / each], assignment->rows[i], 1);
    }
}

// ---- Balancing ----

// An empty row costs a token, so that every micro-batch gets a row.
static double cost_of(const stc_assigned_rows *assigned, const stc_assignment_rules *rules) {
    return (double)(assigned->count + assigned->tokens) + rules->pair_cost * assigned->pairs;
}

static int costliest_first(const void *left, const void *right) {
    const candidate_row *a = left, *b = right;
    if (a->cost != b->cost)
        return a->cost > b->cost ? -1 : 1;
    return (a->row.index > b->row.index) - (a->row.index < b->row.index);
}

static bool has_room(const stc_assigned_rows *assigned, stc_batch_row row,
                     const stc_assignment_rules *rules) {
    return !assigned->count || (assigned->count < rules->most_rows &&
                                assigned->tokens + row.length <= rules->most_tokens);
}

// For the row of rank `rank` by cost. One that fits nowhere goes to a further micro-batch.
static int64_t choose_micro_batch(stc_row_assignment *assignment, stc_batch_row row, int64_t rank,
                                  const stc_assignment_rules *rules) {
    stc_assigned_rows *all = assignment->micro_batches;
    int64_t stride = stc_divide_up(rules->count, MOST_CHOICES), best = -1;
    for (int64_t j = rank % rules->count % stride; j < rules->count; j += stride)
        if (has_room(&all[j], row, rules) &&
            (best < 0 || cost_of(&all[j], rules) < cost_of(&all[best], rules)))
            best = j;
    if (best >= 0)
        return best;
    if (assignment->count == rules->count || !has_room(&all[assignment->count - 1], row, rules))
        all[assignment->count++] = (stc_assigned_rows){0};
    return assignment->count - 1;
}

static void assign_by_cost(stc_row_assignment *assignment, int64_t rows,
                           const stc_assignment_rules *rules) {
    candidate_row *candidates = assignment->candidates;
    stc_assigned_rows *all = assignment->micro_batches;
    for (int64_t i = 0; i < rows; i++) {
        stc_assigned_rows alone = {0};
        add_row(&alone, assignment->rows[i], 1);
        candidates[i] = (candidate_row){.row = assignment->rows[i], .cost = cost_of(&alone, rules)};
    }
    qsort(candidates, (size_t)rows, sizeof *candidates, costliest_first);

    while (assignment->count < rules->count)
        all[assignment->count++] = (stc_assigned_rows){0};
    for (int64_t i = 0; i < rows; i++) {
        candidates[i].micro_batch = choose_micro_batch(assignment, candidates[i].row, i, rules);
        add_row(&all[candidates[i].micro_batch], candidates[i].row, 1);
    }
    for (int64_t j = 0, end = 0; j < assignment->count; j++)
        all[j].first = end += all[j].count;
    for (int64_t i = rows - 1; i >= 0; i--)
        assignment->rows[--all[candidates[i].micro_batch].first] = candidates[i].row;
}

// ---- Fitting the sizes ----

// Swaps a row of `from` for one of `to` that is `least` to `most` tokens shorter, if there is one.
static bool swap_rows(stc_batch_row *rows, stc_assigned_rows *from, stc_assigned_rows *to,
                      int64_t least, int64_t most) {
    int64_t from_step = stc_divide_up(from->count, MOST_OFFERED);
    int64_t to_step = stc_divide_up(to->count, MOST_OFFERED);
    for (int64_t i = from->first; least <= most && i < from->first + from->count; i += from_step) {
        for (int64_t k = to->first; k < to->first + to->count; k += to_step) {
            stc_batch_row longer = rows[i], shorter = rows[k];
            if (longer.length - shorter.length < least || longer.length - shorter.length > most)
                continue;
            add_row(from, longer, -1);
            add_row(from, rows[i] = shorter, 1);
            add_row(to, shorter, -1);
            add_row(to, rows[k] = longer, 1);
            return true;
        }
    }
    return false;
}

// Moves a micro-batch down to the next size, if another's padding can take what it has too many.
static void shrink(stc_row_assignment *assignment, int64_t j, const stc_assignment_rules *rules) {
    const stc_length_buckets *sizes = rules->sizes;
    stc_assigned_rows *from = &assignment->micro_batches[j];
    int smaller = stc_length_bucket_for(sizes, from->tokens) + 1;
    if (smaller == sizes->count || from->tokens > rules->most_tokens)
        return;
    for (int64_t step = 1; step < stc_min(assignment->count, MOST_PARTNERS + 1); step++) {
        stc_assigned_rows *to = &assignment->micro_batches[(j + step) % assignment->count];
        int64_t size = sizes->lengths[stc_length_bucket_for(sizes, to->tokens)];
        if (swap_rows(assignment->rows, from, to, from->tokens - sizes->lengths[smaller],
                      stc_min(size, rules->most_tokens) - to->tokens))
            return;
    }
}

void stc_assign_rows(stc_row_assignment *assignment, int64_t rows,
                     const stc_assignment_rules *rules) {
    assignment->count = 0;
    if (!rules->balanced) {
        assign_in_order(assignment, rows, rules->most_rows);
        return;
    }
    assign_by_cost(assignment, rows, rules);
    for (int64_t j = 0; j < assignment->count; j++)
        shrink(assignment, j, rules);
}

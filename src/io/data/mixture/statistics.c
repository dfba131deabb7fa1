// What a planner needs to know of a mixture's rows. Under weights a part's rows count as often as
// an epoch takes them, in fixed point, so that the sums stay whole numbers.
#include "io/data/mixture/mixture.h"

#include "base/integer.h"
#include "io/data/masking.h"

#include <math.h>

typedef struct totals {
    int64_t one; // what a row counts that an epoch takes once
    int64_t stream_rows;
    stc_row_sums records;
    stc_length_classes lengths, source_lengths; // of the records
} totals;

// As fine as the sums have room for.
static int64_t choose_one(const stc_mixture *mixture) {
    const stc_dataset_facts *facts = &mixture->facts;
    int64_t width = stc_max(facts->widths.of[0], facts->widths.of[1]);
    int64_t room = (INT64_C(1) << 56) / stc_size_multiply(facts->rows, width);
    return mixture->blend ? stc_max(stc_min(room, 1 << 30), 1) : 1;
}

static int64_t count_of_row(const stc_mixture *mixture, const totals *t, int component) {
    if (!mixture->blend)
        return 1;
    double passes = stc_blend_share(mixture->blend, component) * (double)mixture->facts.rows /
                    (double)mixture->parts[component].rows;
    return stc_max(llround(passes * (double)t->one), 1);
}

static void sum_rows(const stc_mixture *mixture, totals *t) {
    *t = (totals){.one = choose_one(mixture)};
    for (int index = 0; index < mixture->part_count; index++) {
        const stc_part *part = &mixture->parts[index];
        int64_t times = count_of_row(mixture, t, index);
        t->stream_rows += times * part->stream_rows;
        stc_row_sums_merge(&t->records, times, &part->record_rows.sums);
        stc_length_classes_merge(&t->lengths, times, &part->record_rows.lengths);
        stc_length_classes_merge(&t->source_lengths, times, &part->record_rows.sources);
    }
}

// A length that no more than `longer` rows of an epoch exceed. The stream's rows are all full.
static int64_t length_of_all_but(const stc_mixture *mixture, const totals *t, int64_t longer) {
    return t->stream_rows > longer * t->one
               ? mixture->facts.row_length
               : stc_length_of_all_but(&t->lengths, longer * t->one - t->stream_rows);
}

// A long row drains the pipeline before and after it, so only about one batch in eight may have
// one. A few are allowed in any case, so that this serves small data too.
static void choose_usual_lengths(stc_mixture *mixture, const totals *t) {
    enum { BATCHES_FOR_EACH = 8, FEW = 4 };
    stc_dataset_facts *facts = &mixture->facts;
    int64_t batches = facts->rows / stc_max(mixture->options->batch_rows, 1);
    int64_t rare = stc_min(FEW + batches / BATCHES_FOR_EACH, facts->rows / FEW);
    int64_t usual = length_of_all_but(mixture, t, rare);
    facts->usual_row_length = 2 * usual <= facts->widths.of[0] ? usual : 0;
    usual = stc_length_of_all_but(&t->source_lengths, rare * t->one);
    facts->usual_source_length =
        2 * usual <= stc_length_of_all_but(&t->source_lengths, 0) ? usual : 0;
}

// The stream is not read, so its special tokens count as ones that masks are drawn from.
static stc_row_size stream_row(const stc_mixture *mixture, int64_t tokens) {
    stc_token_frame frame = mixture->components->frame;
    int64_t length = tokens + frame.before_count + frame.after_count;
    int64_t targets = mixture->options->masked ? stc_masking_count(tokens) : tokens;
    return (stc_row_size){length, targets, 1, length * length};
}

// Adds the stream's rows of up to `limit` tokens.
static void add_stream_rows(const stc_mixture *mixture, const totals *t, int64_t limit,
                            stc_row_sums *sums) {
    stc_row_size whole = stream_row(mixture, mixture->components->stride);
    for (int index = 0; index < mixture->part_count; index++) {
        const stc_part *part = &mixture->parts[index];
        int64_t times = count_of_row(mixture, t, index);
        for (int64_t span = 0, end = 0; span < part->span_count; span++) {
            int64_t rows = stc_part_rows_in(part, part->spans[span]);
            if (!rows)
                continue;
            end += rows;
            stc_token_span tail = stc_part_stream_row(part, end - 1);
            stc_row_size last = stream_row(mixture, tail.end - tail.first);
            stc_row_sums_add(sums, whole.length <= limit ? times * (rows - 1) : 0, whole);
            stc_row_sums_add(sums, last.length <= limit ? times : 0, last);
        }
    }
}

static stc_row_statistics find_statistics(const stc_mixture *mixture, const totals *t) {
    const stc_dataset_facts *facts = &mixture->facts;
    int64_t limit = facts->usual_row_length ? facts->usual_row_length : facts->widths.of[0];
    stc_row_sums all = t->records, usual = stc_lengths_up_to(&t->lengths, limit);
    add_stream_rows(mixture, t, INT64_MAX, &all);
    add_stream_rows(mixture, t, limit, &usual);
    stc_row_statistics statistics = stc_row_sums_statistics(&all, &usual);
    all = usual = stc_lengths_up_to(&t->source_lengths, INT64_MAX);
    if (facts->usual_source_length)
        usual = stc_lengths_up_to(&t->source_lengths, facts->usual_source_length);
    if (all.rows) {
        stc_row_statistics of_sources = stc_row_sums_statistics(&all, &usual);
        statistics.mean_source_length = of_sources.mean_length;
        statistics.source_deviation = of_sources.length_deviation;
    }
    return statistics;
}

void stc_mixture_measure(stc_mixture *mixture) {
    totals t;
    sum_rows(mixture, &t);
    choose_usual_lengths(mixture, &t);
    mixture->facts.median_row_length = length_of_all_but(mixture, &t, mixture->facts.rows / 2);
    mixture->facts.row_statistics = find_statistics(mixture, &t);
}

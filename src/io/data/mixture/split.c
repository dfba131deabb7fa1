#include "io/data/mixture/split.h"

#include <stagecoach/random.h>

#include "base/integer.h"
#include "base/status.h"
#include "io/data/row_sums.h"

#include <inttypes.h>
#include <math.h>

// Where one of so many equal strata starts.
static int64_t start_of(int64_t stratum, int64_t strata, int64_t total) {
    return (int64_t)((stc_int128)stratum * total / strata);
}

static int64_t draw_below(uint64_t key, int64_t stratum, int64_t bound) {
    return (int64_t)(stc_random_derive(key, (uint64_t)stratum) % (uint64_t)bound);
}

bool stc_split_holds_record(const stc_split *split, int64_t record) {
    int64_t strata = split->held_records, total = split->records;
    if (!strata)
        return false;
    int64_t stratum = (int64_t)(((stc_int128)(record + 1) * strata - 1) / total);
    int64_t first = start_of(stratum, strata, total), end = start_of(stratum + 1, strata, total);
    return record == first + draw_below(split->key, stratum, end - first);
}

// What is held of the stream: `count` units of `unit` tokens, and `extra` more in each span.
typedef struct amount {
    int64_t count, unit, extra;
} amount;

// The strata are of the tokens that are left, and a span goes between two of those.
static void draw_spans(stc_split *split, int64_t tokens, amount held) {
    uint64_t key = stc_random_derive_name(split->key, "spans");
    int64_t wanted = stc_max(held.count * held.unit / STC_LEAST_SPAN_TOKENS, 1);
    int64_t spans = split->span_count = stc_min(wanted, stc_min(held.count, STC_MOST_SPANS));
    int64_t left = stc_max(tokens - held.count * held.unit - spans * held.extra, 0);
    for (int64_t index = 0, before = 0; index < spans; index++) {
        int64_t units = start_of(index + 1, spans, held.count) - start_of(index, spans, held.count);
        int64_t from = start_of(index, spans, left), to = start_of(index + 1, spans, left);
        int64_t first = before + from + draw_below(key, index, to - from + 1);
        int64_t size = units * held.unit + held.extra;
        split->spans[index] =
            (stc_token_span){stc_min(first, tokens), stc_min(first + size, tokens)};
        before += size;
    }
}

stc_status stc_split_check(const stc_dataset_options *options) {
    double size = options->val_split;
    STC_REQUIRE(size >= 0 && size <= 1e15 && (size < 1 || size == floor(size)),
                "cannot hold out %g; give a share below 1, as 0.05, or a whole count, as 500",
                size);
    STC_REQUIRE(size == 0 || !options->held_out_path_count,
                "a data set takes either val_split or held_out_paths");
    return STC_OK;
}

// A share is rounded up, as train_test_split's is in Hugging Face's datasets.
stc_status stc_split_draw(const stc_dataset_options *options, int64_t records, int64_t tokens,
                          int64_t stride, stc_split *out_split) {
    double size = options->val_split;
    *out_split = (stc_split){stc_random_derive_name(options->seed, "split"), .records = records};
    if (size < 1) {
        out_split->held_records = (int64_t)ceil(size * (double)records);
        draw_spans(out_split, tokens, (amount){(int64_t)ceil(size * (double)tokens), 1, 0});
        return STC_OK;
    }
    int64_t count = (int64_t)size, shift = !options->masked;
    int64_t all = records + stc_divide_up(stc_max(tokens - shift, 0), stride);
    STC_REQUIRE(count < all,
                "cannot hold out %" PRId64 " of %" PRId64 " %s, and have some to train on; hold "
                "out fewer",
                count, all, tokens ? "rows" : "records");
    out_split->held_records = (int64_t)(((stc_int128)count * records + all / 2) / all);
    draw_spans(out_split, tokens, (amount){count - out_split->held_records, stride, shift});
    return STC_OK;
}

#include "cli/commands/generate/sampler.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

typedef struct candidate {
    int token;
    float logit;
    double cumulative; // once ranked: the weight of this candidate and all likelier ones
} candidate;

// A heap sort that goes only as far as it is asked, since a draw seldom gets past the first few of
// a large vocabulary. The ranked candidates gather at the end, the likeliest last.
typedef struct ranking {
    candidate *items;
    int count, unranked;
    double temperature;
    float peak;
    double ranked_weight;
} ranking;

static bool is_likelier(candidate a, candidate b) {
    return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
}

static void sink(ranking *r, int at) {
    candidate sinking = r->items[at];
    for (int child; at < r->unranked / 2; at = child) {
        child = 2 * at + 1;
        child += child + 1 < r->unranked && is_likelier(r->items[child + 1], r->items[child]);
        if (!is_likelier(r->items[child], sinking))
            break;
        r->items[at] = r->items[child];
    }
    r->items[at] = sinking;
}

static double weight_of(const ranking *r, float logit) {
    return exp(((double)logit - r->peak) / r->temperature);
}

static candidate ranked_at(ranking *r, int rank) {
    while (r->count - r->unranked <= rank) {
        candidate best = r->items[0];
        best.cumulative = r->ranked_weight += weight_of(r, best.logit);
        r->items[0] = r->items[--r->unranked];
        sink(r, 0);
        r->items[r->unranked] = best;
    }
    return r->items[r->count - 1 - rank];
}

// The first of the `kept` likeliest at which the running weight reaches `weight`.
static candidate reaching(ranking *r, int kept, double weight) {
    int rank = 0;
    while (rank + 1 < kept && ranked_at(r, rank).cumulative < weight)
        rank++;
    return ranked_at(r, rank);
}

static int draw(sampling how, ranking *r, double chance) {
    int kept = how.top_k && how.top_k < r->count ? (int)how.top_k : r->count;
    double total = 0;
    for (int at = 0; kept == r->count && at < r->count; at++)
        total += weight_of(r, r->items[at].logit);
    for (int at = r->count / 2; at-- > 0;)
        sink(r, at);
    if (kept < r->count)
        total = ranked_at(r, kept - 1).cumulative;
    if (how.top_p < 1)
        total = reaching(r, kept, how.top_p * total).cumulative;
    return reaching(r, kept, chance * total).token;
}

stc_status sample_token(sampling how, const float *logits, int count, double chance,
                        int *out_token) {
    *out_token = 0;
    for (int token = 0; token < count; token++) {
        if (!isfinite(logits[token]))
            return stc_fail(STC_NOT_FINITE, "the logits are not finite; the weights have diverged, "
                                            "and --detect-anomaly names the op that gives a NaN");
        if (logits[token] > logits[*out_token])
            *out_token = token;
    }
    if (how.temperature <= 0)
        return STC_OK;
    ranking r = {calloc((unsigned)count, sizeof(candidate)),
                 count,
                 count,
                 how.temperature,
                 logits[*out_token],
                 0};
    if (!r.items)
        return stc_out_of_memory();
    for (int token = 0; token < count; token++)
        r.items[token] = (candidate){.token = token, .logit = logits[token]};
    *out_token = draw(how, &r, chance);
    free(r.items);
    return STC_OK;
}

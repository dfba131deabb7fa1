#include "sampler.h"

#include "failure.h"

#include <math.h>
#include <stdlib.h>

typedef struct candidate {
    int token;
    float logit;
    double cumulative; // the weight of this candidate and all likelier ones
} candidate;

static int likelier_first(const void *left, const void *right) {
    const candidate *a = left;
    const candidate *b = right;
    if (a->logit != b->logit)
        return a->logit > b->logit ? -1 : 1;
    return a->token - b->token;
}

// The first candidate at which the running weight reaches a share of that of all up to `last`.
static int reaching(const candidate *sorted, int last, double share) {
    int index = 0;
    while (index < last && sorted[index].cumulative < share * sorted[last].cumulative)
        index++;
    return index;
}

static int draw(sampling how, candidate *sorted, int count, double chance) {
    int kept = how.top_k && how.top_k < count ? (int)how.top_k : count;
    double total = 0;
    for (int index = 0; index < kept; index++) {
        total += exp(((double)sorted[index].logit - sorted[0].logit) / how.temperature);
        sorted[index].cumulative = total;
    }
    return reaching(sorted, reaching(sorted, kept - 1, how.top_p), chance);
}

stc_status sample_token(sampling how, const float *logits, int count, double chance,
                        int *out_token) {
    for (int token = 0; token < count; token++)
        if (!isfinite(logits[token]))
            return stc_fail(STC_NOT_FINITE, "the logits are not finite; the weights have diverged");
    candidate *sorted = calloc((unsigned)count, sizeof *sorted);
    if (!sorted)
        return failure_no_memory();
    for (int token = 0; token < count; token++)
        sorted[token] = (candidate){.token = token, .logit = logits[token]};
    qsort(sorted, (size_t)count, sizeof *sorted, likelier_first);
    *out_token = sorted[how.temperature > 0 ? draw(how, sorted, count, chance) : 0].token;
    free(sorted);
    return STC_OK;
}

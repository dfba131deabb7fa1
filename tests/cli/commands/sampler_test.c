#include "io/scratch.h"

#include "cli/commands/generate/sampler.h"

#include <math.h>

enum { TOKENS = 4, DRAWS = 1000 };

// Evenly spread chances give each token its exact share, to one draw.
static void expect_shares(sampling how, const double *shares) {
    const float logits[TOKENS] = {logf(0.2F), logf(0.4F), logf(0.1F), logf(0.3F)};
    int times[TOKENS] = {0};
    for (int draw = 0; draw < DRAWS; draw++) {
        int token = 0;
        must_succeed(sample_token(how, logits, TOKENS, (draw + 0.5) / DRAWS, &token));
        times[token]++;
    }
    for (int token = 0; token < TOKENS; token++)
        cr_expect_float_eq(times[token], shares[token] * DRAWS, 1, "token %d", token);
}

Test(sampler, draws_from_the_softmax_at_its_temperature) {
    expect_shares((sampling){1, 0, 1}, (double[]){0.2, 0.4, 0.1, 0.3});
    expect_shares((sampling){0.5, 0, 1}, (double[]){4 / 30., 16 / 30., 1 / 30., 9 / 30.});
    expect_shares((sampling){1e-300, 0, 1}, (double[]){0, 1, 0, 0});
    expect_shares((sampling){0, 0, 1}, (double[]){0, 1, 0, 0});
}

Test(sampler, applies_top_p_to_what_top_k_left) {
    expect_shares((sampling){1, 2, 1}, (double[]){0, 4 / 7., 0, 3 / 7.});
    expect_shares((sampling){1, 99, 0.75}, (double[]){2 / 9., 4 / 9., 0, 3 / 9.});
    expect_shares((sampling){1, 3, 0.75}, (double[]){0, 4 / 7., 0, 3 / 7.});
}

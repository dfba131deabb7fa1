#include "pipe/spread_sizes.h"

#include "base/integer.h"

#include <math.h>

// Multiples of 8 suit vector units, and those of 64 tensor cores.
enum { LEAST_SIZE = 8, WIDE_MULTIPLE = 64 };

static const double least_sigma = 0.01;  // equal counts still need a size close above them
static const double stray_share = 0.004; // of the tokens, in counts that belie the model
static const double least_step = 0.05;   // in rank; a closer size would save about 0.1% of the work

// The square root of the tokens' density over ln(tokens), in three parts.
typedef struct density {
    double centre, width, bell; // a normal curve, and the area under it
    double stray;               // a constant
    double log_mean, long_rows; // another, from the mean up
} density;

static density density_of(stc_token_counts counts, int64_t largest) {
    double variance = log1p(pow(counts.deviation / counts.mean, 2));
    double sigma = fmax(sqrt(variance), least_sigma), log_mean = log(counts.mean);
    double log_largest = log((double)largest);
    return (density){.centre = log_mean + variance / 2,
                     .width = M_SQRT2 * sigma,
                     .bell = sqrt(sqrt(8 * M_PI) * sigma * (1 - counts.long_share)),
                     .stray = sqrt(stray_share / fmax(log_largest - log(LEAST_SIZE), 1)),
                     .log_mean = log_mean,
                     .long_rows = sqrt(counts.long_share / fmax(log_largest - log_mean, 1))};
}

// The density's integral up to a size. Sizes are to lie at equal steps of it.
static double rank_of(const density *d, int64_t size) {
    double at = log((double)size);
    return d->bell * erfc((d->centre - at) / d->width * M_SQRT1_2) / 2 + d->stray * at +
           d->long_rows * fmax(at - d->log_mean, 0);
}

// The least multiple of LEAST_SIZE that has the rank, or else the greatest below `above`.
static int64_t size_of_rank(const density *d, double rank, int64_t above) {
    int64_t low = 1, high = (above - 1) / LEAST_SIZE;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (rank_of(d, middle * LEAST_SIZE) < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low * LEAST_SIZE;
}

// Memory is planned for a size, so they are never far apart where rows may count as long.
static int64_t least_after(int64_t size, double mean) {
    double ratio = (double)size > 32 * mean ? 4 : (double)size > mean ? 2 : 8;
    return stc_round_up((int64_t)ceil((double)size / ratio), LEAST_SIZE);
}

void stc_spread_sizes(stc_token_counts counts, stc_length_buckets *sizes) {
    int64_t size = sizes->lengths[sizes->count - 1];
    if (size <= LEAST_SIZE || size > INT32_MAX) // the caller refuses the latter
        return;
    density d = density_of(counts, size);
    double lowest = rank_of(&d, LEAST_SIZE);
    while (sizes->count < STC_MAX_LENGTH_BUCKETS && size > LEAST_SIZE) {
        double rank = rank_of(&d, size);
        double step =
            fmax((rank - lowest) / (STC_MAX_LENGTH_BUCKETS - sizes->count + 1), least_step);
        if (rank - lowest < step && (double)size < counts.mean)
            break;
        int64_t next = stc_max(size_of_rank(&d, rank - step, size), least_after(size, counts.mean));
        size = size - next >= 2 * (int64_t)WIDE_MULTIPLE ? stc_round_up(next, WIDE_MULTIPLE) : next;
        sizes->lengths[sizes->count++] = size;
    }
}

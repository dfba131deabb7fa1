// Whose turn each place is, among sources with weights. Halves of the sources take turns as a line
// on a grid steps, and so on within each half. So after any count of places each source is within a
// few of its share, and any place is found at once.
#ifndef STC_IO_DATA_MIXTURE_BLEND_H
#define STC_IO_DATA_MIXTURE_BLEND_H

#include <stagecoach/dataset.h>

enum { STC_MOST_SOURCES = 256 };

// Zero has no weights.
typedef struct stc_blend {
    int64_t count;
    int64_t sums[STC_MOST_SOURCES + 1]; // of the weights before each, as whole numbers
} stc_blend;

typedef struct stc_turn {
    int source;
    int64_t number; // of the turns that it had before
} stc_turn;

STC_MUST_USE stc_status stc_blend_init(stc_blend *blend, const double *weights, int count);

double stc_blend_share(const stc_blend *blend, int source);
stc_turn stc_blend_turn(const stc_blend *blend, int64_t place);

// A count of places in which the source has at least so many turns.
int64_t stc_blend_places_for(const stc_blend *blend, int source, int64_t turns);

#endif

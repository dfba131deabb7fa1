// Whose turn each place is, among components with weights. Halves of the components take turns as a
// line on a grid steps, and so on within each half. So after any count of places each component is
// within a few of its share, and any place is found at once.
#ifndef STC_IO_DATA_MIXTURE_BLEND_H
#define STC_IO_DATA_MIXTURE_BLEND_H

#include <stagecoach/dataset.h>

enum { STC_MOST_COMPONENTS = 256 };

// Zero has no weights.
typedef struct stc_blend {
    int64_t count;
    int64_t sums[STC_MOST_COMPONENTS + 1]; // of the weights before each, as whole numbers
} stc_blend;

typedef struct stc_turn {
    int component;
    int64_t number; // of the turns that it had before
} stc_turn;

STC_MUST_USE stc_status stc_blend_init(stc_blend *blend, const double *weights, int count);

double stc_blend_share(const stc_blend *blend, int component);
stc_turn stc_blend_turn(const stc_blend *blend, int64_t place);

// A count of places in which the component has at least so many turns.
int64_t stc_blend_places_for(const stc_blend *blend, int component, int64_t turns);

#endif

// Moves one rank's transfers through a board's rings:
//
//     receiver   start: a request, with its label ──▶                    ┌─▶ into the buffer
//     sender     start: ┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄ check, then pieces ─┘
//
// Data is written only once it has been asked for, so whatever is in a ring can be taken out, and
// no channel holds up another. One thread at a time makes these calls, and none of them waits.
#ifndef STC_COLLECTIVES_LOCAL_POST_H
#define STC_COLLECTIVES_LOCAL_POST_H

#include <stagecoach/ext/transport.h>

#include "collectives/local/board.h"

typedef struct stc_post stc_post;

// NULL if there is no memory. The board must outlive it.
stc_post *stc_post_create(const stc_board *board, int rank);
void stc_post_destroy(stc_post *post);

STC_MUST_USE stc_status stc_post_start(stc_post *post, stc_exchange *exchange);

// Reads and writes what it can, and tells whether that was anything.
STC_MUST_USE stc_status stc_post_advance(stc_post *post, bool *out_moved);

// A transfer of the exchange that is not complete, or NULL.
const stc_transfer *stc_post_pending(const stc_exchange *exchange);

#endif

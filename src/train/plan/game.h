// A game of two players: one picks a column and pays what stands in it, in the row that the other
// picks. Both may mix their choices.
#ifndef STC_TRAIN_PLAN_GAME_H
#define STC_TRAIN_PLAN_GAME_H

#include "base/heap.h"

typedef struct stc_game {
    int rows;
    int columns;
    double *table; // spoilt by solving
    int *labels;

    // The best mixtures. Each is not negative and adds up to 1, however rounding falls.
    double *row_shares;
    double *column_shares;
    double value;
} stc_game;

// It starts with the most rows that it can have.
STC_MUST_USE stc_status stc_game_create(int rows, int columns, stc_heap *heap, stc_game *out_game);

// Fill each with payments that are positive and near 1, before each solving.
static inline double *stc_game_row(const stc_game *game, int row) {
    return &game->table[(int64_t)row * (game->columns + 1)];
}

// Returns how many multiplications it took.
int64_t stc_game_solve(stc_game *game);

#endif

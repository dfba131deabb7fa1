// The simplex method, on: make the sum of y largest, with y >= 0 and no row's payment over 1. The
// table has those 1s as a last column, and the gains of raising each y as a last row.
#include "train/plan/game.h"

#include <math.h>

static const double negligible = 1e-10;

stc_status stc_game_create(int rows, int columns, stc_heap *heap, stc_game *out_game) {
    *out_game = (stc_game){rows,
                           columns,
                           .table = STC_NEW(heap, double, (int64_t)(rows + 1) * (columns + 1)),
                           .labels = STC_NEW(heap, int, rows + columns),
                           .row_shares = STC_NEW(heap, double, rows),
                           .column_shares = STC_NEW(heap, double, columns)};
    return stc_heap_status(heap);
}

// Trades the variable of a row for that of a column.
static void pivot(const stc_game *g, int row, int column) {
    double *own = stc_game_row(g, row), inverse = 1 / own[column];
    own[column] = 1;
    for (int j = 0; j <= g->columns; j++)
        own[j] *= inverse;
    for (int i = 0; i <= g->rows; i++) {
        double *other = stc_game_row(g, i), factor = other[column];
        if (i == row)
            continue;
        other[column] = 0;
        for (int j = 0; j <= g->columns; j++)
            other[j] -= factor * own[j];
    }
    int label = g->labels[column];
    g->labels[column] = g->labels[g->columns + row];
    g->labels[g->columns + row] = label;
}

static bool improve(const stc_game *g) {
    const double *gains = stc_game_row(g, g->rows);
    int column = 0, row = -1;
    for (int j = 1; j < g->columns; j++)
        column = gains[j] > gains[column] ? j : column;
    double least = INFINITY;
    for (int i = 0; gains[column] > negligible && i < g->rows; i++) {
        const double *own = stc_game_row(g, i);
        if (own[column] > negligible && own[g->columns] < least * own[column]) {
            least = own[g->columns] / own[column];
            row = i;
        }
    }
    if (row >= 0)
        pivot(g, row, column);
    return row >= 0;
}

// Returns the sum that they had.
static double normalize(double *shares, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += shares[i] = isfinite(shares[i]) && shares[i] > 0 ? shares[i] : 0;
    for (int i = 0; i < count; i++)
        shares[i] = sum > 0 ? shares[i] / sum : 1.0 / count;
    return sum;
}

int64_t stc_game_solve(stc_game *game) {
    stc_game *g = game;
    double *gains = stc_game_row(g, g->rows);
    for (int i = 0; i < g->rows + g->columns; i++)
        g->labels[i] = i;
    for (int i = 0; i < g->rows; i++) {
        stc_game_row(g, i)[g->columns] = 1;
        g->row_shares[i] = 0;
    }
    for (int j = 0; j < g->columns; j++) {
        gains[j] = 1;
        g->column_shares[j] = 0;
    }
    gains[g->columns] = 0;
    int64_t pivots = 1;
    while (pivots < 4 * (int64_t)(g->rows + g->columns) && improve(g)) // ties could go round
        pivots++;
    for (int i = 0; i < g->rows; i++)
        if (g->labels[g->columns + i] < g->columns)
            g->column_shares[g->labels[g->columns + i]] = stc_game_row(g, i)[g->columns];
    for (int j = 0; j < g->columns; j++)
        if (g->labels[j] >= g->columns)
            g->row_shares[g->labels[j] - g->columns] = -gains[j];
    normalize(g->row_shares, g->rows);
    g->value = 1 / normalize(g->column_shares, g->columns);
    return pivots * g->rows * g->columns;
}

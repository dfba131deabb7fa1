#include "io/data/records/best_fit.h"

#include <stdlib.h>
#include <string.h>

static int compare_items(const void *left, const void *right) {
    const stc_packed_item *a = left, *b = right;
    if (a->row != b->row)
        return a->row - b->row;
    if (a->length != b->length)
        return b->length - a->length;
    return (a->number > b->number) - (a->number < b->number);
}

// The rows are sorted by their room. Gives `count` if none has more than this.
static int first_with_more_room(const stc_row_room *rows, int count, int32_t room) {
    int low = 0, high = count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (rows[middle].room > room)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void stc_best_fit_run(stc_best_fit *packing, int32_t capacity) {
    stc_packed_item *items = packing->items;
    stc_row_room *rows = packing->rows;
    int row_count = 0;
    for (int index = 0; index < packing->count; index++)
        items[index].row = 0;
    qsort(items, (size_t)packing->count, sizeof *items, compare_items);
    for (stc_packed_item *item = items; item < items + packing->count; item++) {
        int from = first_with_more_room(rows, row_count, item->length - 1);
        stc_row_room chosen = from < row_count ? rows[from] : (stc_row_room){capacity, row_count++};
        chosen.room -= item->length;
        int to = first_with_more_room(rows, from, chosen.room);
        memmove(rows + to + 1, rows + to, (size_t)(from - to) * sizeof *rows);
        rows[to] = chosen;
        item->row = chosen.row;
    }
    qsort(items, (size_t)packing->count, sizeof *items, compare_items);
}

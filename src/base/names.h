// Lists of strings, in an order that depends on neither the locale nor the disk.
#ifndef STC_BASE_NAMES_H
#define STC_BASE_NAMES_H

#include "base/heap.h"

typedef STC_LIST(const char *) stc_names;

// Sorts them by their bytes.
void stc_sort_names(const char **names, int64_t count);

#endif

// A small model and its data, on the public headers alone. It knows nothing of Criterion, so it
// serves programs that a launcher starts, and code in which any allocation may fail.
#ifndef TESTS_SUPPORT_TOY_H
#define TESTS_SUPPORT_TOY_H

#include <stagecoach/stagecoach.h>

// Dense layers "dense0" and so on, with dropout. The last shares the first one's weight, and has
// the loss. Destroy the model even after an error.
STC_MUST_USE stc_status toy_model(int layers, stc_model **out_model);

enum { TOY_WIDTH = 4, TOY_ROWS = 4 };

// Up to TOY_ROWS rows, in memory that lasts.
stc_batch toy_batch(int rows);

#endif

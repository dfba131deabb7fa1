// Formats of record that only the tests have.
#ifndef STC_TESTS_IO_DATA_FORMATS_TOY_FORMATS_H
#define STC_TESTS_IO_DATA_FORMATS_TOY_FORMATS_H

#include "io/data/reading.h"

// "Review" and "stars". The stars are an f32, or an i32 if there is a context.
extern const stc_record_format review_format;

// "source", a text or ids, and "target", each with lengths of its own.
extern const stc_record_format translation_format;

// "good" and "bad" replies to any "question", as two documents, and the computed "prior".
extern const stc_record_format preference_format;

// The toy BPE with ChatML, and that format.
stc_dataset_options formatted(const stc_record_format *format);

// Every tensor with its padding, as "ids 1 2, 3 0; lengths 2, 1". STC_IGNORE is _.
const char *spelled(stc_batch batch);

// Of all the rows of some records, which are put in `path`.
const char *spelled_rows(const char *path, const char *records, stc_dataset_options options);

#endif

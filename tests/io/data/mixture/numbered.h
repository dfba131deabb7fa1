// Data in which no token comes twice, so that each tells where it is from.
#ifndef STC_TESTS_IO_DATA_MIXTURE_NUMBERED_H
#define STC_TESTS_IO_DATA_MIXTURE_NUMBERED_H

#include "io/data/reading.h"

enum { RECORD_IDS = 16 };

// Record r has 2 to `longest` ids from r * RECORD_IDS on.
int length_of_record(int record, int longest);
void put_numbered_records(const char *path, int first, int count, int longest);

// A token file that counts up.
void put_numbered_tokens(const char *path, int first, int count);

#endif

// Knows the files that people bring by mistake, from their first bytes.
#ifndef STC_IO_TEXT_MAGIC_H
#define STC_IO_TEXT_MAGIC_H

#include "base/file.h"

// Fails, naming the format and the way out, for a file that is empty or that we know we cannot
// read: a Git LFS pointer, an archive, a pickle and the like.
STC_MUST_USE stc_status stc_refuse_foreign_file(const stc_reader *reader);

// The same, given its first bytes, or those that it decompresses to.
STC_MUST_USE stc_status stc_refuse_foreign_start(const char *path, const void *start, int64_t size,
                                                 bool was_compressed);

// The same for a file of bare uint16s, where two bytes prove nothing: GPT-2's token " time" is the
// start of a pickle.
STC_MUST_USE stc_status stc_refuse_foreign_numbers(const stc_reader *reader);

#endif

// Knows the files that people bring by mistake, from their first bytes.
#ifndef STC_IO_SIGNATURE_H
#define STC_IO_SIGNATURE_H

#include "base/file.h"

// Fails, naming the format and the way out, for a file that is empty or that we know we cannot
// read: a Git LFS pointer, an archive, a pickle and the like.
STC_MUST_USE stc_status stc_refuse_foreign_file(const stc_reader *reader);

#endif

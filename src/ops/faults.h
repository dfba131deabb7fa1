// What is wrong with an op's numbers, in the same words whichever device finds it.
#ifndef STC_OPS_FAULTS_H
#define STC_OPS_FAULTS_H

#include "base/status.h"

#include <inttypes.h>

static inline stc_status stc_fail_index(int64_t position, int64_t index, int64_t limit) {
    return stc_fail(STC_FAILED,
                    "the index at position %" PRId64 " is %" PRId64 ", outside 0 to %" PRId64,
                    position, index, limit - 1);
}

static inline stc_status stc_fail_position(int64_t row, int64_t token, int64_t position) {
    return stc_fail(STC_FAILED,
                    "token %" PRId64 " of row %" PRId64 " has position %" PRId64
                    ", but a position is 0 where a document begins, and elsewhere one more than "
                    "the one before it",
                    token, row, position);
}

static inline stc_status stc_fail_long_document(int64_t row, int64_t token, int64_t longest) {
    return stc_fail(STC_FAILED,
                    "the document at token %" PRId64 " of row %" PRId64
                    " is longer than the %" PRId64 " tokens given as `longest`",
                    token, row, longest);
}

static inline stc_status stc_fail_many_documents(int64_t row, int64_t documents, int64_t most) {
    return stc_fail(STC_FAILED,
                    "row %" PRId64 " has %" PRId64 " documents, more than the %" PRId64
                    " given as `most`",
                    row, documents, most);
}

#endif

// The errors that every transport gives in the same words.
#include <stagecoach/ext/transport.h>

#include <inttypes.h>
#include <string.h>

stc_status stc_check_agreement(int sender, const stc_label *sent, int64_t sent_bytes, int receiver,
                               const stc_label *expected, int64_t expected_bytes) {
    const int limit = (int)sizeof sent->text;
    if (sent->collective != expected->collective || sent->dtype != expected->dtype ||
        strncmp(sent->text, expected->text, sizeof sent->text) != 0)
        return stc_fail(STC_FAILED,
                        "the ranks disagree: rank %d is in %.*s, but rank %d is in %.*s", sender,
                        limit, sent->text, receiver, limit, expected->text);
    if (sent_bytes != expected_bytes)
        return stc_fail(STC_FAILED,
                        "the ranks disagree: in %.*s, rank %d sends %" PRId64
                        " bytes where rank %d expects %" PRId64,
                        limit, sent->text, sender, sent_bytes, receiver, expected_bytes);
    return STC_OK;
}

stc_status stc_fail_waiting(const stc_exchange *exchange, const stc_transfer *transfer,
                            double timeout) {
    return stc_fail(
        STC_TIMED_OUT, "waited %g s for rank %d to %s in %s; if it is only slow, raise the timeout",
        timeout, transfer->peer, transfer->sending ? "receive" : "send", exchange->label.text);
}

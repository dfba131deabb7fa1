// The hashing is that of OpenSSL's libcrypto, which comes with libcurl.
#include "io/hub/digest.h"

#include "base/file.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "io/hub/library.h"
#include "io/hub/name.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64, PIECE_BYTES = 1 << 20, PIECES_PER_REPORT = 128 };

// These have been the same since OpenSSL 1.1. Those that give an int give 1 for success.
typedef struct crypto {
    const void *(*sha1)(void);
    const void *(*sha256)(void);
    void *(*create)(void);
    int (*begin)(void *state, const void *kind, void *engine);
    int (*add)(void *state, const void *data, size_t size);
    int (*end)(void *state, unsigned char *out_bytes, unsigned *out_size);
    void (*destroy)(void *state);
} crypto;

static stc_status load(crypto *out) {
    static const char *const other_files[] = {"libcrypto.so.4", "libcrypto.so.1.1", NULL};
    stc_library library = {"OpenSSL", "libcrypto.so.3", NULL,
                           "EVP_sha1 EVP_sha256 EVP_MD_CTX_new EVP_DigestInit_ex EVP_DigestUpdate "
                           "EVP_DigestFinal_ex EVP_MD_CTX_free "};
    return stc_hub_library_load(library, other_files, out);
}

typedef struct check {
    crypto crypto;
    void *state;
    char *piece;
    stc_reader reader;
    const char *hash;
    const stc_hub_settings *settings;
    stc_hub_progress progress;
} check;

static stc_status compare(const check *c, const void *kind, bool as_git_does, bool *out_matches) {
    char preamble[32];
    int length = snprintf(preamble, sizeof preamble, "blob %" PRId64, c->reader.size);
    bool well = c->crypto.begin(c->state, kind, NULL) == 1 &&
                c->crypto.add(c->state, preamble, as_git_does ? (size_t)length + 1 : 0) == 1;
    for (int64_t piece = 0; well && piece * PIECE_BYTES < c->reader.size; piece++) {
        int64_t size = stc_min(PIECE_BYTES, c->reader.size - piece * PIECE_BYTES);
        if (piece % PIECES_PER_REPORT == PIECES_PER_REPORT - 1)
            STC_TRY(stc_hub_report(c->settings, c->progress));
        STC_TRY(stc_reader_read(&c->reader, piece * PIECE_BYTES, size, c->piece));
        well = c->crypto.add(c->state, c->piece, (size_t)size) == 1;
    }
    unsigned char bytes[SHA256_DIGITS / 2];
    unsigned size = 0;
    if (!well || c->crypto.end(c->state, bytes, &size) != 1)
        return stc_fail(STC_FAILED, "libcrypto cannot hash %s", c->reader.path);
    char digits[SHA256_DIGITS + 1] = "";
    for (size_t at = 0; at < size; at++)
        snprintf(digits + 2 * at, 3, "%02x", bytes[at]);
    *out_matches = strcmp(digits, c->hash) == 0;
    return STC_OK;
}

static stc_status compare_by_length(const check *c, bool *out_matches) {
    if (strlen(c->hash) == SHA256_DIGITS)
        return compare(c, c->crypto.sha256(), false, out_matches);
    STC_TRY(compare(c, c->crypto.sha1(), true, out_matches));
    // A mirror may give the SHA-1 of the bytes alone.
    return *out_matches ? STC_OK : compare(c, c->crypto.sha1(), false, out_matches);
}

bool stc_digest_is_hash(const char *etag) {
    return stc_is_hexadecimal(etag, SHA1_DIGITS) || stc_is_hexadecimal(etag, SHA256_DIGITS);
}

stc_status stc_digest_check(const char *path, const char *hash, const stc_hub_settings *settings,
                            stc_hub_progress progress, bool *out_matches) {
    check c = {.hash = hash, .settings = settings, .progress = progress};
    *out_matches = false;
    STC_TRY(load(&c.crypto));
    STC_TRY(stc_reader_open(path, &c.reader));
    c.state = c.crypto.create();
    c.piece = stc_allocate(PIECE_BYTES, 1);
    stc_status status =
        c.state && c.piece ? compare_by_length(&c, out_matches) : stc_out_of_memory();
    stc_free(c.piece);
    c.crypto.destroy(c.state);
    stc_reader_close(&c.reader);
    return status;
}

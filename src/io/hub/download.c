// Bytes gather in a partial blob, which outlives a failure so that the next attempt or the next run
// adds to it. Only a partial blob of the right size and hash is renamed to its blob.
#include "io/hub/download.h"

#include "base/file.h"
#include "io/hub/digest.h"
#include "io/hub/partial_blob.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_ATTEMPTS = 4 };

typedef struct download {
    const stc_remote *remote;
    const stc_remote_file *file;
    stc_partial_blob partial;
    stc_hub_progress progress; // counts its bytes; the size is -1 until we know it
    bool receiving;            // this attempt's body has begun
    int wrong_hashes;          // partial blobs that were whole but had the wrong hash
} download;

static stc_status advise_on_disk_space(stc_status status) {
    if (!status)
        return STC_OK;
    stc_status advised = stc_fail(STC_IO_FAILED, "%s; make room, or set HF_HOME to another disk",
                                  stc_status_message(status));
    stc_status_free(status);
    return advised;
}

static stc_status start_again(download *d) {
    d->progress.bytes = 0;
    return ftruncate(d->partial.descriptor, 0) ? stc_file_refusal("write", d->partial.path.text)
                                               : STC_OK;
}

// Discards the partial blob, so that another attempt may do better.
static stc_status reject(download *d, const stc_http_reply *reply, const char *what) {
    STC_TRY(start_again(d));
    return stc_fail(STC_TIMED_OUT, "%s sent %s", reply->host.text, what);
}

// A server may ignore the range that we asked for, and send the whole file.
static stc_status begin_body(download *d, const stc_http_reply *reply) {
    bool partial = reply->status == 206;
    int64_t size = partial ? reply->range_total : reply->length;
    if (size >= 0 && d->progress.size >= 0 && size != d->progress.size)
        return stc_fail(STC_TIMED_OUT, "%s offers %" PRId64 " bytes for a file of %" PRId64,
                        reply->host.text, size, d->progress.size);
    if (partial && reply->range_start != d->progress.bytes)
        return reject(d, reply, "the wrong part of the file");
    if (size >= 0)
        d->progress.size = size;
    if (d->progress.size < 0 && !d->file->hashed)
        return stc_fail(STC_IO_FAILED,
                        "%s gives neither the size nor the hash of %s, so a part of it could pass "
                        "for the whole; check HF_ENDPOINT and any proxy",
                        reply->host.text, d->file->name);
    d->receiving = true;
    return partial ? STC_OK : start_again(d);
}

static stc_status receive(void *context, const stc_http_reply *reply, const char *data,
                          size_t size) {
    download *d = context;
    if (!d->receiving)
        STC_TRY(begin_body(d, reply));
    if (d->progress.size >= 0 && (int64_t)size > d->progress.size - d->progress.bytes)
        return reject(d, reply, "more bytes than the file has");
    d->progress.bytes += (int64_t)size;
    return advise_on_disk_space(
        stc_file_append(d->partial.descriptor, d->partial.path.text, data, size));
}

static stc_status transfer(download *d, stc_http_reply *out_reply) {
    stc_path path;
    STC_TRY(stc_remote_path(d->remote, d->file->commit.text, d->file->name, &path));
    stc_http_request request = {.path = path.text,
                                .stall_seconds = d->remote->settings->stall_seconds,
                                .progress = &d->progress,
                                .receive = receive,
                                .context = d,
                                .first_byte = d->progress.bytes};
    d->receiving = false;
    STC_TRY(stc_hub_report(d->remote->settings, d->progress));
    STC_TRY(stc_http_send(d->remote->http, &request, out_reply));
    if (out_reply->status == 416)
        return reject(d, out_reply, "nothing for the rest of the file");
    STC_TRY(stc_remote_check_reply(d->remote, out_reply));
    if (!d->receiving)
        STC_TRY(begin_body(d, out_reply));
    if (d->progress.bytes < d->progress.size)
        return stc_fail(STC_TIMED_OUT, "%s stopped after %" PRId64 " of %" PRId64 " bytes",
                        out_reply->host.text, d->progress.bytes, d->progress.size);
    return STC_OK;
}

// The first wrong hash may be the fault of an old partial blob. A second is not worth a third
// download.
static stc_status check_hash(download *d) {
    bool matches = true;
    if (d->file->hashed)
        STC_TRY(stc_digest_check(d->partial.path.text, d->file->etag.text, d->remote->settings,
                                 d->progress, &matches));
    if (matches)
        return STC_OK;
    STC_TRY(start_again(d));
    return stc_fail(++d->wrong_hashes < 2 ? STC_TIMED_OUT : STC_IO_FAILED,
                    "%s arrived damaged: it does not have the hash %s; check any proxy or mirror",
                    d->file->name, d->file->etag.text);
}

// An attempt that gets further than any before it starts the count of failures anew.
static stc_status complete_partial(download *d) {
    struct stat facts;
    if (fstat(d->partial.descriptor, &facts))
        return stc_file_refusal("read", d->partial.path.text);
    d->progress.bytes = facts.st_size;
    if (facts.st_size > d->progress.size)
        STC_TRY(start_again(d));
    int64_t furthest = d->progress.bytes;
    for (int failures = 1;; failures++) {
        stc_http_reply reply = {0};
        stc_status status = d->progress.bytes == d->progress.size ? STC_OK : transfer(d, &reply);
        if (!status)
            status = check_hash(d);
        if (!status)
            return STC_OK;
        if (d->progress.bytes > furthest) {
            furthest = d->progress.bytes;
            failures = 1;
        }
        STC_TRY(stc_remote_retry(d->remote, status, failures, &reply, d->progress));
    }
}

// Only a hash can vouch for bytes that another process may still have been writing.
static stc_status make_blob(download *d, const char *blob, bool *out_partial_is_gone) {
    *out_partial_is_gone = false;
    STC_TRY(advise_on_disk_space(stc_partial_blob_begin(blob, d->file->hashed ? d->file->size : 0,
                                                        d->remote->settings, &d->partial)));
    stc_status status = complete_partial(d);
    if (!status)
        status = advise_on_disk_space(stc_partial_blob_publish(&d->partial));
    *out_partial_is_gone = stc_partial_blob_end(&d->partial);
    return status;
}

static bool is_whole(const char *blob, const stc_remote_file *file) {
    struct stat facts;
    return stat(blob, &facts) == 0 && (file->size < 0 || facts.st_size == file->size);
}

// Where the lock keeps nobody out, another download may remove this one's partial blob: once it has
// made the blob, or has copied a partial blob that stood still. Either way little or nothing is
// left to do.
static stc_status make_and_link(download *d, const stc_cache *cache, const stc_blob_claim *claim) {
    const stc_remote_file *file = d->file;
    for (int attempt = 1;; attempt++) {
        if (stc_cache_has(cache, file->commit.text, file->name))
            return STC_OK; // it came while we waited
        if (is_whole(claim->blob.text, file))
            return stc_cache_link(cache, claim, file->commit.text, file->name);
        bool partial_is_gone = false;
        stc_status status = make_blob(d, claim->blob.text, &partial_is_gone);
        if (!status)
            break;
        if (!partial_is_gone || attempt == MOST_ATTEMPTS || stc_status_code(status) == STC_FAILED)
            return status;
        stc_status_free(status);
    }
    STC_TRY(stc_cache_link(cache, claim, file->commit.text, file->name));
    d->progress.activity = STC_HUB_DOWNLOADED;
    d->progress.size = d->progress.bytes;
    return stc_hub_report(d->remote->settings, d->progress);
}

stc_status stc_download(const stc_remote *remote, const stc_cache *cache,
                        const stc_remote_file *file) {
    stc_blob_claim claim;
    download d = {
        .remote = remote,
        .file = file,
        .progress = {.activity = STC_HUB_DOWNLOADING, .file = file->name, .size = file->size}};
    STC_TRY(stc_cache_claim(cache, file->etag.text, remote->settings, d.progress, &claim));
    stc_status status = make_and_link(&d, cache, &claim);
    stc_cache_release(&claim);
    return status;
}

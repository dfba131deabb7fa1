// A disk on which flock succeeds for every caller, as Lustre's does for callers on several
// machines.
#include "server.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool locks_do_nothing;

int disks_flock(int descriptor, int operation) __asm__("flock");

int disks_flock(int descriptor, int operation) {
    return locks_do_nothing ? 0 : (int)syscall(SYS_flock, descriptor, operation);
}

static atomic_int snapshot_unlinks;

int counting_unlink(const char *path) __asm__("unlink");

int counting_unlink(const char *path) {
    snapshot_unlinks += strstr(path, "/snapshots/") != NULL;
    return unlinkat(AT_FDCWD, path, 0);
}

static void start_without_locks(void) {
    locks_do_nothing = true;
    hub_start();
    hub_serve_a_model();
}

TestSuite(hub_lockless, .init = start_without_locks, .fini = hub_stop, .timeout = 60);

static const stc_hub_options plain = {0};

// What a second download does while the first, which has 1,000 bytes, waits to try again.
typedef struct rival {
    stc_hub_options options;
    bool done;
} rival;

static bool let_the_rival_in(void *context, const stc_hub_progress *progress) {
    rival *other = context;
    if (progress->activity == STC_HUB_RETRYING && !other->done) {
        other->done = true;
        if (other->options.stall_seconds > 0)
            sleep(2); // so that the partial blob has stood still
        stc_status_free(hub_fetch("owner/model", other->options, NULL));
    }
    return true;
}

static void must_survive(rival other) {
    stc_hub_options first = {.progress = let_the_rival_in, .context = &other};
    must_succeed(hub_fetch("owner/model", first, NULL));
    cr_expect(other.done && hub_cached("model.safetensors"));
    cr_expect_eq(hub_count_partial_blobs(), 0);
}

Test(hub_lockless, a_download_that_is_overtaken_adds_nothing_to_the_published_blob) {
    hub_misbehave((hub_fault){"GET storage *", 1, HUB_CUT, .bytes = 1000});
    must_survive((rival){0});
    cr_expect_eq(hub_count("GET storage * from 0 *"), 1);
}

static bool give_up(void *unused, const stc_hub_progress *progress) {
    (void)unused;
    return progress->activity != STC_HUB_RETRYING;
}

Test(hub_lockless, a_download_whose_partial_blob_was_taken_for_abandoned_takes_it_back) {
    hub_misbehave((hub_fault){"GET storage *", 2, HUB_CUT, .bytes = 1000});
    must_survive((rival){.options = {.stall_seconds = 0.9, .progress = give_up}});
    cr_expect_eq(hub_count("GET storage * from 2000 *"), 1);
}

// Another download may make the link at any moment, and look for it right after.
Test(hub_lockless, only_a_link_that_leads_nowhere_is_removed) {
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect_eq(snapshot_unlinks, 0);

    stc_path folder, link;
    must_succeed(hub_fetch("owner/model", plain, &folder));
    must_succeed(stc_path_join(folder.text, "model.safetensors", &link));
    cr_assert(unlink(link.text) == 0 && symlink("../../blobs/gone", link.text) == 0);
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect(hub_cached("model.safetensors"));
}

Test(hub_lockless, many_downloads_at_once_all_end_with_the_true_bytes) {
    hub_misbehave((hub_fault){"GET storage *", .mischief = HUB_CUT, .bytes = 100000});
    hub_must_fetch_at_once(6);
    cr_expect(hub_cached("model.safetensors") && hub_cached("config.json"));
    cr_expect_eq(hub_count_partial_blobs(), 0);
}

Test(hub_lockless, a_python_clients_own_partial_blob_is_left_alone) {
    stc_path partial;
    must_succeed(stc_path_format(&partial, MODEL_CACHE "/blobs/%s.0123abcd.incomplete",
                                 hub_etag("model.safetensors")));
    put_text(partial.text, "in any order");
    must_succeed(hub_fetch("owner/model", plain, NULL));
    cr_expect(exists(partial.text));
    cr_expect_eq(hub_count("GET storage *"), 1);
}

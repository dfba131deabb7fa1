#include "run_lock.h"

#include "console.h"
#include "failure.h"
#include "words.h"

#include <stagecoach/file.h>
#include <stagecoach/machine.h>

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

// The file is never removed: two runs could then lock two files of one name.
static const char lock_file[] = ".lock";

// The ranks of a job that was killed take about a second to learn of it.
static const double seconds_of_patience = 2;

// These locks belong to the open file and not to the process, and change kind without a gap.
static int set_lock(const run_lock *lock, short kind) {
    return fcntl(lock->file, F_OFD_SETLK, &(struct flock){.l_type = kind}) ? errno : 0;
}

static bool means_taken(int error) {
    return error == EAGAIN || error == EACCES;
}

// Only for the refusal of the next run, so a disk that is full does not matter here.
static void sign(const run_lock *lock) {
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    if (ftruncate(lock->file, 0) == 0)
        dprintf(lock->file, "process %d on %s\n", getpid(), host);
}

static stc_status refuse(const run_lock *lock, const char *folder) {
    phrase holder = {""};
    ssize_t length = pread(lock->file, holder.text, sizeof holder.text - 1, 0);
    holder.text[strcspn(holder.text, "\n")] = '\0';
    return stc_fail(STC_INVALID,
                    "--out %s is in use by another run%s%s; stop that first, or choose another "
                    "folder",
                    folder, length > 0 ? ", begun as " : "", holder.text);
}

stc_status run_lock_take(run_lock *lock, const char *folder) {
    stc_path path;
    STC_TRY(stc_path_join(folder, lock_file, &path));
    lock->file = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (lock->file < 0)
        return failure_to("write", path.text);
    lock->held = true;

    double deadline = stc_clock_seconds() + seconds_of_patience;
    int error = 0;
    while (means_taken(error = set_lock(lock, F_WRLCK)) && stc_clock_seconds() < deadline)
        poll(NULL, 0, 20);
    if (means_taken(error))
        return refuse(lock, folder);
    if (error)
        console_warn("cannot lock %s (%s), so nothing keeps a second run out of it", folder,
                     strerror(error));
    sign(lock);
    set_lock(lock, F_RDLCK); // which the other ranks can share, and which still bars a new leader
    return STC_OK;
}

stc_status run_lock_join(run_lock *lock, const char *folder) {
    stc_path path;
    STC_TRY(stc_path_join(folder, lock_file, &path));
    lock->file = open(path.text, O_RDONLY | O_CLOEXEC);
    if (lock->file < 0)
        return stc_fail(STC_INVALID,
                        "--out %s is not the folder that rank 0 has, but each rank saves its own "
                        "part there; choose one on a file system that all share, or add "
                        "--save-every never",
                        folder);
    lock->held = true;
    set_lock(lock, F_RDLCK); // if there are no locks here, the leader has said so
    return STC_OK;
}

void run_lock_release(run_lock *lock) {
    if (lock->held)
        close(lock->file);
    lock->held = false;
}

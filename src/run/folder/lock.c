#include "run/folder/lock.h"

#include "base/file.h"

#include <stagecoach/machine.h>

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// The file is never removed: two runs could then lock two files of one name.
static const char lock_file[] = ".lock";

static const char descriptors[] = "/proc/self/fd/";

// The ranks of a job that was killed take about a second to learn of it.
static const double seconds_to_wait = 2;

// These locks belong to the open file and not to the process, and change kind without a gap.
static int set_lock(const stc_run_lock *lock, short kind) {
    return fcntl(lock->file, F_OFD_SETLK, &(struct flock){.l_type = kind}) ? errno : 0;
}

static bool means_taken(int error) {
    return error == EAGAIN || error == EACCES;
}

// A disk that is full leaves it empty, which stops nobody.
static void sign(stc_run_lock *lock) {
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    snprintf(lock->signature.text, sizeof lock->signature.text, "process %d on %s", getpid(), host);
    if (ftruncate(lock->file, 0) == 0)
        dprintf(lock->file, "%s\n", lock->signature.text);
}

// Empty unless there is a whole one. Opening the file anew makes NFS look for changes.
static stc_short_text read_signature(const stc_run_lock *lock) {
    stc_short_text signature = {""};
    int file = openat(lock->folder, lock_file, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return signature;
    bool is_read = pread(file, signature.text, sizeof signature.text - 1, 0) > 0;
    close(file);
    char *end = is_read ? strchr(signature.text, '\n') : NULL;
    *(end ? end : signature.text) = '\0';
    return signature;
}

static stc_status refuse(const stc_run_lock *lock, const char *option, const char *folder) {
    stc_short_text holder = read_signature(lock);
    return stc_fail(STC_INVALID,
                    "%s %s is in use by another run%s%s; stop that first, or choose another "
                    "folder",
                    option, folder, holder.text[0] ? ", begun as " : "", holder.text);
}

// False, with errno set, if it cannot.
static bool open_lock(stc_run_lock *lock, const char *folder, int flags) {
    lock->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (lock->folder < 0)
        return false;
    lock->file = openat(lock->folder, lock_file, flags | O_CLOEXEC, 0666);
    lock->held = lock->file >= 0;
    if (!lock->held)
        close(lock->folder);
    snprintf(lock->path.text, sizeof lock->path.text, "%s%d", descriptors, lock->folder);
    return lock->held;
}

stc_status stc_run_lock_take(stc_run_lock *lock, const char *folder,
                             const stc_run_options *options) {
    if (!open_lock(lock, folder, O_RDWR | O_CREAT | O_NOFOLLOW))
        return stc_file_refusal("write a lock in", folder);
    if (stc_path_look(lock->path.text) != STC_PATH_FOLDER)
        return stc_fail(STC_INVALID, "a run reaches its folder through /proc; mount that");

    double deadline = stc_clock_seconds() + seconds_to_wait;
    int error = 0;
    while (means_taken(error = set_lock(lock, F_WRLCK)) && stc_clock_seconds() < deadline)
        poll(NULL, 0, 20);
    if (means_taken(error))
        return refuse(lock, options->wording.folder, folder);
    if (error)
        stc_run_warn(options,
                     "cannot lock %s (%s), so a second run there would take over from this one",
                     folder, strerror(error));
    sign(lock);
    set_lock(lock, F_RDLCK); // which the other ranks can share, and which still bars another run
    return STC_OK;
}

stc_status stc_run_lock_join(stc_run_lock *lock, const char *folder,
                             const stc_run_options *options) {
    bool opened = open_lock(lock, folder, O_RDONLY);
    if (!opened && errno != ENOENT && errno != ENOTDIR)
        return stc_file_refusal("open the lock of", folder);
    if (!opened)
        return stc_fail(STC_INVALID,
                        "%s %s is not the folder that rank 0 has, but each rank saves its own "
                        "part there; choose one on a file system that all share, or add %s",
                        options->wording.folder, folder, options->wording.no_checkpoints);
    set_lock(lock, F_RDLCK); // if there are no locks here, rank 0 has said so
    return STC_OK;
}

stc_status stc_run_lock_confirm(const stc_run_lock *lock) {
    struct stat facts;
    if (fstat(lock->folder, &facts) == 0 && !facts.st_nlink)
        return stc_fail(STC_IO_FAILED, "%s has been removed", lock->path.text);
    stc_short_text holder = read_signature(lock);
    if (!holder.text[0] || strcmp(holder.text, lock->signature.text) == 0)
        return STC_OK;
    return stc_fail(STC_IO_FAILED,
                    "another run, begun as %s, has taken %s, so this one writes no more there",
                    holder.text, lock->path.text);
}

stc_status stc_run_lock_name_paths(stc_status status, const char *name) {
    for (size_t done = 0; status;) {
        const char *message = stc_status_message(status);
        const char *path = done < strlen(message) ? strstr(message + done, descriptors) : NULL;
        if (!path)
            break;
        const char *number = path + strlen(descriptors);
        stc_status named = stc_fail(stc_status_code(status), "%.*s%s%s", (int)(path - message),
                                    message, name, number + strspn(number, "0123456789"));
        done = (size_t)(path - message) + strlen(name);
        stc_status_free(status);
        status = named;
    }
    return status;
}

void stc_run_lock_release(stc_run_lock *lock) {
    if (lock->held) {
        close(lock->file);
        close(lock->folder);
    }
    lock->held = false;
}

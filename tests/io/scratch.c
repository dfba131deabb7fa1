#include "io/scratch.h"

#include <fnmatch.h>
#include <ftw.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static stc_path folder;
static void *kept[4096];
static int kept_count;

void unset_variables(const char *glob) {
    for (int index = 0; environ[index];) {
        char *name = strndup(environ[index], strcspn(environ[index], "="));
        bool unset = name && fnmatch(glob, name, FNM_CASEFOLD) == 0 && unsetenv(name) == 0;
        index += !unset;
        free(name);
    }
}

// A test that turns the offline mode off still finds no address to go to.
static void shut_out_the_hub(void) {
    unset_variables("HF_*");
    unset_variables("HUGGING*");
    unset_variables("TRANSFORMERS_*");
    setenv("HF_HUB_OFFLINE", "1", 1);
    setenv("HF_ENDPOINT", "/nowhere", 1);
    setenv("HF_HOME", "home", 1);
}

void scratch_enter(void) {
    shut_out_the_hub();
    const char *temporary = getenv("TMPDIR");
    must_succeed(stc_path_join(temporary ? temporary : "/tmp", "stagecoach-XXXXXX", &folder));
    cr_assert(mkdtemp(folder.text) && chdir(folder.text) == 0);
    stc_path here, caches;
    cr_assert(getcwd(here.text, sizeof here.text));
    must_succeed(stc_path_join(here.text, ".cache", &caches));
    setenv("XDG_CACHE_HOME", caches.text, 1);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

void scratch_leave(void) {
    nftw(folder.text, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    scratch_forget();
}

void scratch_forget(void) {
    while (kept_count)
        free(kept[--kept_count]);
}

void *scratch_keep(void *memory) {
    cr_assert(memory && kept_count < STC_COUNT(kept));
    return kept[kept_count++] = memory;
}

void put_bytes(const char *path, const void *bytes, size_t size) {
    must_succeed(stc_folder_create(dirname(scratch_keep(strdup(path)))));
    FILE *file = fopen(path, "wb");
    cr_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0, "%s", path);
}

void put_text(const char *path, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    put_bytes(path, scratch_keep(text), (size_t)length);
}

char *contents_of(const char *path, size_t *out_size) {
    struct stat facts = {0};
    FILE *file = fopen(path, "rb");
    cr_assert(file && fstat(fileno(file), &facts) == 0, "%s is missing", path);
    char *bytes = scratch_keep(calloc((size_t)facts.st_size + 1, 1));
    size_t size = fread(bytes, 1, (size_t)facts.st_size, file);
    fclose(file);
    if (out_size)
        *out_size = size;
    return bytes;
}

bool same_contents(const char *one, const char *other) {
    size_t one_size = 0;
    size_t other_size = 0;
    const char *one_bytes = contents_of(one, &one_size);
    const char *other_bytes = contents_of(other, &other_size);
    return one_size == other_size && memcmp(one_bytes, other_bytes, one_size) == 0;
}

bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

void must_succeed(stc_status status) {
    cr_assert_null(status, "%s", stc_status_message(status));
}

void must_refuse(stc_status status, const char *cause) {
    const char *message = stc_status_message(status);
    cr_expect(stc_status_code(status) == STC_INVALID && strstr(message, cause),
              "wanted a refusal with '%s', but got '%s'", cause, message);
    stc_status_free(status);
}

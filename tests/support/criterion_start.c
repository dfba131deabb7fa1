// Spares each test's process nearly half of its start.
//
// Criterion starts libgit2 in every one, and that parses all of the system's certificates. It needs
// libgit2 only to show the differences of `cr_assert(eq(...))`, a form that no test here uses.

int git_libgit2_init(void);
int git_libgit2_shutdown(void);

int git_libgit2_init(void) {
    return 1;
}

int git_libgit2_shutdown(void) {
    return 0;
}

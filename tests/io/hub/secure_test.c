// HTTPS, against OpenSSL's own server on loopback, which relays between a client and its pipes.
#include "network_guard.h"
#include "server.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

HUB_SUITE(hub_secure);

typedef struct relay {
    pid_t process;
    FILE *requests;
    int replies;
    int port;
} relay;

static relay start_relay(void) {
    char *words[] = {"sh", "-c",
                     "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "
                     "/CN=hub -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out hub.pem "
                     "2>log && exec openssl s_server -accept 127.0.0.1:0 -naccept 2 -key key.pem "
                     "-cert hub.pem 2>log",
                     NULL};
    int in[2], out[2];
    cr_assert(!pipe2(in, O_CLOEXEC) && !pipe2(out, O_CLOEXEC));
    relay r = {.requests = fdopen(out[0], "r"), .replies = in[1]};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
    cr_assert_eq(posix_spawnp(&r.process, words[0], &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(in[0]);
    close(out[1]);
    for (char line[256]; !r.port && fgets(line, sizeof line, r.requests);)
        if (strstr(line, "ACCEPT 127.0.0.1:"))
            r.port = (int)strtol(strchr(line, ':') + 1, NULL, 10);
    cr_assert(r.port, "openssl did not start: %s", contents_of("log", NULL));
    guard_allow_port(r.port, true);
    return r;
}

static void *redirect_to_the_plain_hub(void *context) {
    const relay *r = context;
    for (char line[256]; fgets(line, sizeof line, r->requests);)
        if (strstr(line, "HEAD /"))
            dprintf(r->replies,
                    "HTTP/1.1 302 Found\r\nContent-Length: 0\r\n"
                    "Location: %s/owner/model/resolve/main/config.json\r\n\r\n",
                    hub_address());
    return NULL;
}

static void must_fail_with(const char *endpoint, const char *cause) {
    stc_status status = hub_fetch("owner/model", (stc_hub_options){.endpoint = endpoint}, NULL);
    cr_expect(strstr(stc_status_message(status), cause), "%s", stc_status_message(status));
    stc_status_free(status);
}

Test(hub_secure, needs_a_trusted_certificate_and_follows_no_redirect_to_plain_http) {
    hub_serve_a_model();
    relay r = start_relay();
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, redirect_to_the_plain_hub, &r), 0);
    char endpoint[32];
    snprintf(endpoint, sizeof endpoint, "https://127.0.0.1:%d", r.port);

    must_fail_with(endpoint, "127.0.0.1 cannot be trusted");
    setenv("SSL_CERT_FILE", "hub.pem", 1);
    must_fail_with(endpoint, "redirects to an address that is not safe");
    cr_expect_eq(hub_count("*"), 0);

    kill(r.process, SIGKILL);
    waitpid(r.process, NULL, 0);
    pthread_join(thread, NULL);
    fclose(r.requests);
    close(r.replies);
}

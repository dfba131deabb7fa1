#include "server.h"

#include "network_guard.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_CONNECTIONS = 1024, LINE_BYTES = 256 };

typedef struct listener {
    const char *role;
    int socket;
    int port;
    char address[32];
    pthread_t thread;
} listener;

typedef struct connection {
    const listener *listener;
    int socket;
    pthread_t thread;
    char method[8], path[LINE_BYTES], commit[48];
    const char *file;
    long first;
    hub_fault fault; // its request is NULL if there is none
} connection;

static listener hub = {.role = "hub"};
static listener storage = {.role = "storage"};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; // guards the rest
static connection connections[MOST_CONNECTIONS];
static int connection_count;
static char log_lines[MOST_CONNECTIONS][LINE_BYTES];
static int log_count;
static hub_fault faults[8];
static int fault_count;
static const char *current_commit = FIRST_COMMIT;

// ---- Files ----

static bool is_large(const char *file) {
    return fnmatch("*.safetensors", file, 0) == 0;
}

static void find_etag(const char *file, char out_etag[65]) {
    char command[512];
    snprintf(command, sizeof command,
             is_large(file)
                 ? "sha256sum <'served/%s'"
                 : "f='served/%s'; (printf 'blob %%d\\000' $(wc -c <\"$f\"); cat \"$f\") "
                   "| sha1sum",
             file);
    FILE *output = popen(command, "re");
    if (!output || fscanf(output, "%64s", out_etag) != 1)
        abort();
    pclose(output);
}

const char *hub_etag(const char *file) {
    char *etag = scratch_keep(calloc(65, 1));
    find_etag(file, etag);
    return etag;
}

// With a spare byte at its end. NULL if there is no such file.
static char *load(const char *name, long *out_size) {
    char path[LINE_BYTES + 8];
    struct stat facts;
    snprintf(path, sizeof path, "served/%s", name);
    FILE *file = stat(path, &facts) ? NULL : fopen(path, "rbe");
    if (!file)
        return NULL;
    char *bytes = calloc((size_t)facts.st_size + 1, 1);
    *out_size = (long)fread(bytes, 1, (size_t)facts.st_size, file);
    fclose(file);
    return bytes;
}

// ---- Replies ----

static void send_bytes(const connection *c, const char *bytes, long size) {
    for (long sent = 1; size > 0 && sent > 0; bytes += sent, size -= sent)
        sent = send(c->socket, bytes, (size_t)size, MSG_NOSIGNAL);
}

STC_PRINTF(3) static void send_head(const connection *c, int status, const char *format, ...) {
    char headers[1024];
    char head[sizeof headers + 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(headers, sizeof headers, format, arguments);
    va_end(arguments);
    send_bytes(c, head,
               snprintf(head, sizeof head, "HTTP/1.1 %d X\r\nConnection: close\r\n%s\r\n", status,
                        headers));
}

static bool does(const connection *c, hub_mischief mischief) {
    return c->fault.request && c->fault.mischief == mischief;
}

static void await_hang_up(const connection *c) {
    char byte;
    while (recv(c->socket, &byte, 1, 0) > 0)
        continue;
}

static void send_file(const connection *c, char *bytes, long size, const char *description) {
    size = does(c, HUB_SHORTEN) ? c->fault.bytes : size;
    long first = does(c, HUB_IGNORE_RANGE) ? 0 : c->first + does(c, HUB_WRONG_RANGE);
    char range[96] = "";
    char length[48] = "";
    if (first)
        snprintf(range, sizeof range, "Content-Range: bytes %ld-%ld/%ld\r\n", first, size - 1,
                 size);
    if (!does(c, HUB_CUT_QUIETLY) && !does(c, HUB_LENGTHEN))
        snprintf(length, sizeof length, "Content-Length: %ld\r\n", size - first);
    send_head(c, first ? 206 : 200, "%s%s%s", description, range, length);
    if (strcmp(c->method, "HEAD") == 0)
        return;
    if (does(c, HUB_CORRUPT))
        bytes[size - 1] ^= 1;
    long count = size - first + does(c, HUB_LENGTHEN);
    bool cut = does(c, HUB_CUT) || does(c, HUB_CUT_QUIETLY) || does(c, HUB_STALL);
    send_bytes(c, bytes + first, cut && c->fault.bytes < count ? c->fault.bytes : count);
    if (does(c, HUB_STALL))
        await_hang_up(c);
}

static void answer_as_the_hub(const connection *c, char *bytes, long size) {
    char revision[64] = "";
    char etag[65] = "";
    char description[256];
    if (bytes)
        find_etag(c->file, etag);
    snprintf(description, sizeof description, "X-Repo-Commit: %s\r\nETag: W/\"%s\"\r\n", c->commit,
             etag);
    const char *path = strstr(c->path, "/owner/"); // a proxy is given the whole address
    if (fnmatch("/gpt2/*", c->path, 0) == 0)
        send_head(c, 307, "Location: /owner/model%s\r\n", c->path + strlen("/gpt2"));
    else if (!path || sscanf(path, "/owner/model/resolve/%63[^/]", revision) != 1)
        send_head(c, 401, "X-Error-Code: RepoNotFound\r\n");
    else if (strcmp(revision, "main") != 0 && strcmp(revision, "refs%2Fpr%2F1") != 0 &&
             strcmp(revision, c->commit) != 0)
        send_head(c, 404, "X-Error-Code: RevisionNotFound\r\n");
    else if (!bytes)
        send_head(c, 404, "X-Error-Code: EntryNotFound\r\nX-Repo-Commit: %s\r\n", c->commit);
    else if (is_large(c->file))
        send_head(c, 302,
                  "x-repo-commit: %s\r\nx-linked-etag: \"%s\"\r\nx-linked-size: %ld\r\n"
                  "location: %s/signature/%s\r\ncontent-length: 0\r\n",
                  c->commit, etag, size, storage.address, c->file);
    else
        send_file(c, bytes, size, description);
}

static void answer(const connection *c) {
    long size = 0;
    char *bytes = load(c->file, &size);
    if (does(c, HUB_ANSWER))
        send_head(c, c->fault.status, "%s", c->fault.headers ? c->fault.headers : "");
    else if (does(c, HUB_STALL) && strcmp(c->method, "HEAD") == 0)
        await_hang_up(c);
    else if (c->listener == &hub)
        answer_as_the_hub(c, bytes, size);
    else if (bytes)
        send_file(c, bytes, size, "ETag: \"the storage's own\"\r\n");
    free(bytes);
}

// ---- Requests ----

static void note(connection *c, const char *token) {
    pthread_mutex_lock(&mutex);
    char *line = log_lines[log_count++];
    snprintf(line, LINE_BYTES, "%s %s %.100s from %ld token=%s", c->method, c->listener->role,
             c->file, c->first, token);
    for (hub_fault *fault = faults; fault < faults + fault_count && !c->fault.request; fault++) {
        if (fault->times < 0 || fnmatch(fault->request, line, 0) != 0)
            continue;
        c->fault = *fault;
        if (fault->times && --fault->times == 0)
            fault->times = -1;
    }
    snprintf(c->commit, sizeof c->commit, "%s", current_commit);
    pthread_mutex_unlock(&mutex);
}

static void *converse(void *context) {
    connection *c = context;
    char request[4096] = "";
    for (long size = 0, count = 1; count > 0 && !strstr(request, "\r\n\r\n"); size += count)
        count = recv(c->socket, request + size, sizeof request - 1 - (size_t)size, 0);
    if (sscanf(request, "%7s %255s", c->method, c->path) == 2 && strchr(c->path, '/')) {
        char token[64] = "none";
        const char *authorization = strcasestr(request, "Authorization:");
        const char *range = strstr(request, "Range: bytes=");
        if (authorization && sscanf(authorization, "%*s Bearer %63s", token) != 1)
            snprintf(token, sizeof token, "other");
        const char *in_folder = strstr(c->path, "/additional_chat_templates/");
        c->file = (in_folder ? in_folder : strrchr(c->path, '/')) + 1;
        c->first = range ? strtol(strchr(range, '=') + 1, NULL, 10) : 0;
        note(c, token);
        answer(c);
    }
    shutdown(c->socket, SHUT_WR);
    return NULL;
}

static void *take_calls(void *context) {
    const listener *l = context;
    for (int socket; (socket = accept4(l->socket, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        pthread_mutex_lock(&mutex);
        if (connection_count == MOST_CONNECTIONS)
            abort();
        connection *c = &connections[connection_count++];
        *c = (connection){.listener = l, .socket = socket};
        pthread_create(&c->thread, NULL, converse, c);
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

static void start_listening(listener *l) {
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof place;
    l->socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert(bind(l->socket, (struct sockaddr *)&place, size) == 0 && listen(l->socket, 64) == 0 &&
              getsockname(l->socket, (struct sockaddr *)&place, &size) == 0);
    l->port = ntohs(place.sin_port);
    snprintf(l->address, sizeof l->address, "http://127.0.0.1:%d", l->port);
    guard_allow_port(l->port, true);
    cr_assert_eq(pthread_create(&l->thread, NULL, take_calls, l), 0);
}

static void stop_listening(const listener *l) {
    guard_allow_port(l->port, false);
    shutdown(l->socket, SHUT_RDWR);
    pthread_join(l->thread, NULL);
    close(l->socket);
}

// ---- For tests ----

void hub_start(void) {
    scratch_enter();
    unset_variables("XDG_*");
    unset_variables("*_proxy");
    unsetenv("HF_HUB_OFFLINE");
    setenv("HOME", "user", 1);
    start_listening(&storage);
    start_listening(&hub);
    setenv("HF_ENDPOINT", hub.address, 1);
}

void hub_stop(void) {
    stop_listening(&hub);
    stop_listening(&storage);
    for (int index = 0; index < connection_count; index++) {
        shutdown(connections[index].socket, SHUT_RDWR);
        pthread_join(connections[index].thread, NULL);
        close(connections[index].socket);
    }
    scratch_leave();
}

void hub_serve_a_model(void) {
    char *noise = scratch_keep(malloc(WEIGHT_BYTES));
    for (int at = 0; at < WEIGHT_BYTES; at++)
        noise[at] = (char)stc_random_derive(1, (uint64_t)at);
    put_bytes("served/model.safetensors", noise, WEIGHT_BYTES);
    put_text("served/config.json", "{\"model_type\": \"gpt2\"}");
    put_text("served/tokenizer.json", "{\"model\": {}}");
}

void hub_set_commit(const char *commit) {
    pthread_mutex_lock(&mutex);
    current_commit = commit;
    pthread_mutex_unlock(&mutex);
}

void hub_misbehave(hub_fault fault) {
    pthread_mutex_lock(&mutex);
    faults[fault_count++] = fault;
    pthread_mutex_unlock(&mutex);
}

void hub_behave(void) {
    pthread_mutex_lock(&mutex);
    fault_count = 0;
    pthread_mutex_unlock(&mutex);
}

int hub_count(const char *request) {
    int count = 0;
    pthread_mutex_lock(&mutex);
    for (int index = 0; index < log_count; index++)
        count += fnmatch(request, log_lines[index], 0) == 0;
    pthread_mutex_unlock(&mutex);
    return count;
}

void hub_clear_log(void) {
    pthread_mutex_lock(&mutex);
    log_count = 0;
    pthread_mutex_unlock(&mutex);
}

const char *hub_address(void) {
    return hub.address;
}

const char *hub_storage_address(void) {
    return storage.address;
}

void hub_block_the_storage(void) {
    guard_allow_port(storage.port, false);
}

stc_status hub_fetch(const char *name, stc_hub_options options, stc_path *out_folder) {
    stc_hub_snapshot *snapshot = NULL;
    options.pause_seconds = options.pause_seconds > 0 ? options.pause_seconds : 1e-4;
    STC_TRY(stc_hub_open(name, &options, &snapshot));
    stc_status status = stc_hub_fetch(snapshot, STC_HUB_EVERYTHING);
    if (!status && out_folder)
        status = stc_path_join("", stc_hub_folder(snapshot), out_folder);
    stc_hub_close(snapshot);
    return status;
}

static void *fetch_on_a_thread(void *unused) {
    (void)unused;
    return hub_fetch("owner/model", (stc_hub_options){0}, NULL);
}

void hub_must_fetch_at_once(int count) {
    pthread_t threads[8];
    cr_assert_leq(count, STC_COUNT(threads));
    for (int index = 0; index < count; index++)
        cr_assert_eq(pthread_create(&threads[index], NULL, fetch_on_a_thread, NULL), 0);
    for (int index = 0; index < count; index++) {
        void *status = NULL;
        pthread_join(threads[index], &status);
        must_succeed(status);
    }
}

int hub_count_partial_blobs(void) {
    glob_t found = {0};
    glob(MODEL_CACHE "/blobs/*.incomplete", 0, NULL, &found);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

bool hub_cached(const char *file) {
    stc_path cached;
    stc_path served;
    must_succeed(stc_path_join(MODEL_CACHE "/snapshots/" FIRST_COMMIT, file, &cached));
    must_succeed(stc_path_join("served", file, &served));
    return exists(cached.text) && same_contents(cached.text, served.text);
}

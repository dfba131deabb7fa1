#include "network_guard.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_bool open_ports[UINT16_MAX + 1];

void guard_allow_port(int port, bool open) {
    open_ports[port] = open;
}

static bool may_pass(const struct sockaddr *address) {
    if (address->sa_family == AF_UNIX)
        return true; // Criterion's processes talk that way
    const struct sockaddr_in *place = (const void *)address;
    return address->sa_family == AF_INET && place->sin_addr.s_addr == htonl(INADDR_LOOPBACK) &&
           open_ports[ntohs(place->sin_port)];
}

// The C library declares these with types and names of its own, so ours meet them in the linker.
int guarded_connect(int socket, const struct sockaddr *address, socklen_t size) __asm__("connect");
int guarded_look_up(void) __asm__("getaddrinfo");

int guarded_connect(int socket, const struct sockaddr *address, socklen_t size) {
    if (may_pass(address))
        return (int)syscall(SYS_connect, socket, address, size);
    errno = EPERM;
    return -1;
}

int guarded_look_up(void) {
    return EAI_FAIL;
}

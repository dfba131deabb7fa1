// Keeps the test program off the network, whatever the code under test makes of its settings. It
// replaces the C library's connect and getaddrinfo, for libcurl too. No name is ever looked up, and
// no connection is made but to a port of 127.0.0.1 that has been let through.
#ifndef STC_TESTS_IO_HUB_NETWORK_GUARD_H
#define STC_TESTS_IO_HUB_NETWORK_GUARD_H

#include <stdbool.h>

void guard_allow_port(int port, bool open);

#endif

// Compiles only if linking with Stagecoach has brought none of its flags or private headers along.
#if defined _GNU_SOURCE || defined STC_VERSION || defined __STRICT_ANSI__ || defined __OPTIMIZE__
#error a flag has leaked
#elif __has_include("base/status.h")
#error a private header has leaked
#endif

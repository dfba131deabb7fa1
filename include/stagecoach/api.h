// Macros that every public header shares, and the library's version.
//
// A later version may add fields to any struct, whose zero means what the library did before. So
// start a struct from an initializer, and name the fields that you set.
#ifndef STAGECOACH_API_H
#define STAGECOACH_API_H

// Whatever stands between these two has C linkage and is exported from the shared library.
#ifdef __cplusplus
#define STC_BEGIN_DECLARATIONS _Pragma("GCC visibility push(default)") extern "C" {
#define STC_END_DECLARATIONS                                                                       \
    }                                                                                              \
    _Pragma("GCC visibility pop")
#else
#define STC_BEGIN_DECLARATIONS _Pragma("GCC visibility push(default)")
#define STC_END_DECLARATIONS _Pragma("GCC visibility pop")
#endif

#define STC_MUST_USE __attribute__((warn_unused_result))
#define STC_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// The number of elements of an array, as an int.
#define STC_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

STC_BEGIN_DECLARATIONS

// The version of the library in use, as "major.minor.patch".
const char *stc_version(void);

STC_END_DECLARATIONS

#endif

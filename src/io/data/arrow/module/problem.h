// What the module's parts throw. module.cpp catches it.
#ifndef STC_IO_DATA_ARROW_MODULE_PROBLEM_H
#define STC_IO_DATA_ARROW_MODULE_PROBLEM_H

#include "io/data/arrow/module.h"

#include <string>

namespace stc {

struct problem {
    stc_arrow_cause cause;
    std::string text;
};

inline std::string in_mib(int64_t bytes) {
    return std::to_string(bytes >> 20) + " MiB";
}

} // namespace stc

#endif

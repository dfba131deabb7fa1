// The meta device: a GPU that is only described, for planning where there is none. It has cuDNN and
// a kernel for every op, and cannot be opened.
#ifndef STC_DEVICE_META_H
#define STC_DEVICE_META_H

#include "device/device.h"

extern const stc_backend stc_meta_backend;

#endif

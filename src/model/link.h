// Turns a layer's recorded forward into its executable and its part of the signature.
#ifndef STC_MODEL_LINK_H
#define STC_MODEL_LINK_H

#include "model/scope.h"

// A model that is partitioned is linked twice. Its whole graphs are only checked and counted, and
// then those of a rank are made to run.
enum { STC_LINK_TO_CHECK = 1, STC_LINK_TO_RUN = 2 };

// Call it for the last layer first: what a layer must compute depends on what later ones read.
STC_MUST_USE stc_status stc_link_layer(stc_scope *scope, unsigned purposes);

#endif

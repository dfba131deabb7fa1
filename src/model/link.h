// Turns a layer's recorded forward into its executable and its part of the signature.
#ifndef STC_MODEL_LINK_H
#define STC_MODEL_LINK_H

#include "model/scope.h"

// Call it for the last layer first: what a layer must compute depends on what later ones read.
STC_MUST_USE stc_status stc_link_layer(stc_scope *scope);

#endif

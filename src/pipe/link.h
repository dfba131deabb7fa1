// Turns a layer's recorded forward into its program and its part of the wiring.
#ifndef STC_PIPE_LINK_H
#define STC_PIPE_LINK_H

#include "pipe/scope.h"

// Call it for the last layer first: what a layer must compute depends on what later ones read.
STC_MUST_USE stc_status stc_link_layer(stc_scope *scope);

#endif

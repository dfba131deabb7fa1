// The ops whose result depends on the coordinates of the rank that launches them.
#ifndef STC_OPS_LOCAL_PART_H
#define STC_OPS_LOCAL_PART_H

#include "graph/rank_context.h"

// () → an i32 scalar; attributes: the stc_mesh_axis
extern const stc_op stc_op_coordinate;

// The whole is (outer, parts, rest), and a rank's part is (outer, rest).
typedef struct stc_part_attributes {
    int64_t outer;
    int parts;
    stc_mesh_axis axis;
    stc_type type; // of the result
} stc_part_attributes;

// Both take any dtype, and each is the other's gradient.
extern const stc_op stc_op_take_part;  // (whole) → part
extern const stc_op stc_op_place_part; // (part) → whole, with zeros for the other ranks' parts

// (x) → x on the first rank of an axis, and zeros on the others; attributes: the stc_mesh_axis
extern const stc_op stc_op_keep_on_first;

#endif

// The ops that slide a window over images, and the geometry that all of their kernels share.
//
// A pixel is a position in the images, a place is a position of the window, and a tap is a position
// within the window. Each is counted in row-major order, the first two through all of the images.
#ifndef STC_OPS_IMAGE_WINDOW_H
#define STC_OPS_IMAGE_WINDOW_H

#include <stagecoach/ext/op.h>

#include "base/host_device.h"

STC_BEGIN_C

struct stc_window;

typedef struct stc_window_axis {
    int pixels, places, taps;
    int stride, padding, dilation;
    int period; // the taps that can lie on one pixel are this far apart
} stc_window_axis;

// The attributes of all four ops. No defaults are left in it.
typedef struct stc_window_geometry {
    int64_t images, channels;
    stc_window_axis down, across;
    bool largest; // a pool takes the maximum, not the mean
} stc_window_geometry;

// Patches are (B, places down, places across, taps * C), with zeros for the padding. Folding adds
// them back onto the pixels, so each op is the other's transpose.
extern const stc_op stc_op_unfold; // (images) → patches
extern const stc_op stc_op_fold;   // (patches) → images

// The choices of a maximum are the i32 taps that it took, or -1 where it saw only padding.
extern const stc_op stc_op_pool;          // (images) → y, [choices]
extern const stc_op stc_op_pool_gradient; // (dy, [choices]) → dimages

// Checks a window, whose sizes must be set, against (B, H, W, C) images.
STC_MUST_USE stc_status stc_window_geometry_of(stc_type images, struct stc_window window,
                                               stc_window_geometry *out_geometry);

STC_HOST_DEVICE int stc_window_taps(const stc_window_geometry *geometry) {
    return geometry->down.taps * geometry->across.taps;
}

STC_HOST_DEVICE int64_t stc_window_pixels(const stc_window_geometry *geometry) {
    return geometry->images * geometry->down.pixels * geometry->across.pixels;
}

STC_HOST_DEVICE int64_t stc_window_places(const stc_window_geometry *geometry) {
    return geometry->images * geometry->down.places * geometry->across.places;
}

// Along one axis, `count` taps and what each of them meets.
typedef struct stc_tap_range {
    int count;
    int tap, tap_step;
    int at, step;
} stc_tap_range;

STC_HOST_DEVICE stc_tap_range stc_taps_of_place(const stc_window_axis *axis, int place) {
    int corner = place * axis->stride - axis->padding;
    int first = corner < 0 ? (-corner - 1) / axis->dilation + 1 : 0;
    int end = corner < axis->pixels ? (axis->pixels - 1 - corner) / axis->dilation + 1 : 0;
    stc_tap_range range = {(end < axis->taps ? end : axis->taps) - first, first, 1,
                           corner + first * axis->dilation, axis->dilation};
    return range;
}

STC_HOST_DEVICE stc_tap_range stc_taps_on_pixel(const stc_window_axis *axis, int pixel) {
    int reach = pixel + axis->padding;
    int beyond = reach - (axis->places - 1) * axis->stride;
    int first = beyond > 0 ? (beyond - 1) / axis->dilation + 1 : 0;
    int last = reach / axis->dilation < axis->taps ? reach / axis->dilation : axis->taps - 1;
    while (first <= last && (reach - first * axis->dilation) % axis->stride)
        first++;
    stc_tap_range range = {first <= last ? (last - first) / axis->period + 1 : 0, first,
                           axis->period, (reach - first * axis->dilation) / axis->stride,
                           -(axis->dilation / (axis->stride / axis->period))};
    return range;
}

// A walk goes in the order of the taps, and leaves out the padding:
//
//     for (stc_walk w = stc_pixels_under(geometry, place); stc_walk_on(&w);)
//         use(w.tap, w.at);
typedef struct stc_walk {
    int tap;
    int64_t at; // the pixel that the tap lies on, or the place from which it does

    stc_tap_range down, across;
    int window_width, width;
    int64_t first_line; // of the image
    int i, j;
} stc_walk;

STC_HOST_DEVICE stc_walk stc_pixels_under(const stc_window_geometry *geometry, int64_t place) {
    int64_t line = place / geometry->across.places, image = line / geometry->down.places;
    stc_tap_range down =
        stc_taps_of_place(&geometry->down, (int)(line - image * geometry->down.places));
    stc_tap_range across =
        stc_taps_of_place(&geometry->across, (int)(place - line * geometry->across.places));
    stc_walk walk = {0,
                     0,
                     down,
                     across,
                     geometry->across.taps,
                     geometry->across.pixels,
                     image * geometry->down.pixels,
                     0,
                     -1};
    return walk;
}

STC_HOST_DEVICE stc_walk stc_places_over(const stc_window_geometry *geometry, int64_t pixel) {
    int64_t line = pixel / geometry->across.pixels, image = line / geometry->down.pixels;
    stc_tap_range down =
        stc_taps_on_pixel(&geometry->down, (int)(line - image * geometry->down.pixels));
    stc_tap_range across =
        stc_taps_on_pixel(&geometry->across, (int)(pixel - line * geometry->across.pixels));
    stc_walk walk = {0,
                     0,
                     down,
                     across,
                     geometry->across.taps,
                     geometry->across.places,
                     image * geometry->down.places,
                     0,
                     -1};
    return walk;
}

STC_HOST_DEVICE bool stc_walk_on(stc_walk *w) {
    if (++w->j >= w->across.count) {
        w->j = 0;
        w->i++;
    }
    if (w->i >= w->down.count || w->across.count <= 0)
        return false;
    w->tap = (w->down.tap + w->i * w->down.tap_step) * w->window_width + w->across.tap +
             w->j * w->across.tap_step;
    w->at = (w->first_line + w->down.at + (int64_t)w->i * w->down.step) * w->width + w->across.at +
            (int64_t)w->j * w->across.step;
    return true;
}

// Whether a walk that has not begun will skip a tap.
STC_HOST_DEVICE bool stc_walk_meets_padding(const stc_window_geometry *geometry,
                                            const stc_walk *walk) {
    return walk->down.count < geometry->down.taps || walk->across.count < geometry->across.taps;
}

STC_END_C

#endif

/* The random choices of augmentation. Draw 0 of a key decides the mirror; the next two place the crop,
 * and each attempt at its size takes two more. */
#include <math.h>

#include "core/philox.h"
#include "image/image.h"

enum { MIRROR_DRAW, TOP_DRAW, LEFT_DRAW, FIRST_SIZE_DRAW, MOST_ATTEMPTS = 10000 };

static double uniform(tide_generator key, uint64_t draw, double low, double high)
{
    return low + (high - low) * (double)(tide_philox_bits(key, draw) >> 11) * 0x1p-53;
}

bool tide_random_mirror_draw(double probability, tide_generator key)
{
    return uniform(key, MIRROR_DRAW, 0, 1) < probability;
}

tide_status tide_random_crop_check(const tide_random_crop *crop)
{
    const double *area = crop->area, *ratio = crop->aspect_ratio;
    TIDE_REQUIRE(area[0] > 0 && area[0] <= area[1] && area[1] <= 1,
                 "random_area is {%g, %g}, but must have 0 < least <= greatest <= 1", area[0], area[1]);
    TIDE_REQUIRE(ratio[0] > 0 && ratio[0] <= ratio[1] && isfinite(ratio[1]),
                 "random_aspect_ratio is {%g, %g}, but must be finite and have 0 < least <= greatest",
                 ratio[0], ratio[1]);
    TIDE_REQUIRE(crop->attempts >= 0 && crop->attempts <= MOST_ATTEMPTS,
                 "num_attempts must be from 0 to %d, not " TIDE_I64, MOST_ATTEMPTS, crop->attempts);
    return TIDE_OK;
}

static tide_image_size whole_pixels(double height, double width)
{
    return (tide_image_size){tide_max((int64_t)height, 1), tide_max((int64_t)width, 1)};
}

static tide_image_size draw_size(const tide_random_crop *crop, double height, double width,
                                 tide_generator key)
{
    const double *share = crop->area, *ratio = crop->aspect_ratio;
    double area = height * width;
    /* The largest window whose shape is allowed. */
    double most_height = fmin(height, fmax(1, floor(width / ratio[0])));
    double most_width = fmin(width, fmax(1, floor(height * ratio[1])));
    if (most_height * most_width < share[0] * area)
        return whole_pixels(most_height, most_width);

    for (int64_t attempt = 0; attempt < crop->attempts; attempt++) {
        uint64_t draw = FIRST_SIZE_DRAW + 2 * (uint64_t)attempt;
        double wanted = area * uniform(key, draw, share[0], share[1]);
        double shape = exp(uniform(key, draw + 1, log(ratio[0]), log(ratio[1])));
        double h = fmax(1, round(sqrt(wanted / shape))), w = fmax(1, round(sqrt(wanted * shape)));
        if (h <= height && w <= width && w / h >= ratio[0] && w / h <= ratio[1])
            return whole_pixels(h, w);
    }
    double scale = sqrt(fmin(1, share[1] * area / (most_height * most_width)));
    return whole_pixels(most_height * scale, most_width * scale);
}

static int64_t draw_place(tide_generator key, uint64_t draw, int64_t slack)
{
    return (int64_t)tide_random_below(tide_philox_bits(key, draw), (uint64_t)slack + 1);
}

tide_image_window tide_random_crop_draw(const tide_random_crop *crop, tide_image_size size,
                                        tide_generator key)
{
    tide_image_size part = draw_size(crop, (double)size.height, (double)size.width, key);
    return (tide_image_window){draw_place(key, TOP_DRAW, size.height - part.height),
                               draw_place(key, LEFT_DRAW, size.width - part.width), part.height, part.width};
}

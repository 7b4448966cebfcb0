/* Reading pixels at the taps of points; runtime/ops/warping.c has the shapes. Neighbouring threads take
 * neighbouring points, whose taps are usually neighbours too. */
#pragma once

#include "backends/cuda/kernels/check.cuh"
#include "backends/cuda/kernels/items.cuh"
#include "backends/cuda/kernels/walk.cuh"

typedef struct tide_cuda_warp {
    void *pixels, *points, *weights;
    const int32_t *positions;
    int64_t taps, pixel_count;
    tide_cuda_divisor batch, channels, point_count;
    tide_cuda_check check;
} tide_cuda_warp;

#ifdef __CUDACC__

/* `tap` is its place among the positions. */
template <class T> inline math_type<T> pixel_at(const tide_cuda_warp &a, int64_t plane, int64_t tap)
{
    int64_t offset = (int64_t)a.positions[tap] - TIDE_CUDA_FIRST_POSITION;
    if (offset >= 0 && offset < a.pixel_count)
        return convert<math_type<T>>(((const T *)a.pixels)[plane * a.pixel_count + offset]);
    refuse(a.check, a.pixel_count);
    return 0;
}

template <class T> __global__ void blend(ARGUMENTS tide_cuda_warp a)
{
    int64_t points = a.point_count.value, step = a.batch.value * points;
    EACH_INDEX (int64_t, i, step * a.channels.value) {
        int64_t plane = divide(i, a.point_count), tap = i + (divide(plane, a.channels) - plane) * points;
        math_type<T> sum = 0;
        for (; tap < a.taps * step; tap += step)
            sum += convert<math_type<T>>(((const T *)a.weights)[tap]) * pixel_at<T>(a, plane, tap);
        ((T *)a.points)[i] = convert<T>(sum);
    }
}

template <class T> __global__ void match_taps(ARGUMENTS tide_cuda_warp a)
{
    int64_t points = a.point_count.value, channels = a.channels.value;
    EACH_INDEX (int64_t, tap, a.taps * a.batch.value * points) {
        int64_t row = divide(tap, a.point_count), image = row - divide(row, a.batch) * a.batch.value;
        const T *point = (const T *)a.points + tap - row * points;
        math_type<T> sum = 0;
        for (int64_t plane = image * channels; plane < (image + 1) * channels; plane++)
            sum += convert<math_type<T>>(point[plane * points]) * pixel_at<T>(a, plane, tap);
        ((T *)a.weights)[tap] = convert<T>(sum);
    }
}

#endif

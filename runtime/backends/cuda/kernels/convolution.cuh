/* Convolution by its definition in ops/convolution.h, for calls that are too small to repay cuDNN's time on
 * the host and for those that it declines. One launch takes any strides, and the bias too. */
#pragma once

#include "backends/cuda/kernels/walk.cuh"

enum { TIDE_CUDA_CONV_AXES = 3 };

/* Its dims are the first, the spatial ones and the second. */
typedef struct tide_cuda_conv_array {
    void *data;
    tide_cuda_divisor sizes[TIDE_CUDA_CONV_AXES + 2];
    int64_t strides[TIDE_CUDA_CONV_AXES + 2], numel;
} tide_cuda_conv_array;

typedef struct tide_cuda_links {
    tide_cuda_conv_array input, weight, output;
    const void *bias;
    int64_t bias_stride;
    tide_cuda_divisor stride[TIDE_CUDA_CONV_AXES], group_outputs;
    int64_t padding[TIDE_CUDA_CONV_AXES], dilation[TIDE_CUDA_CONV_AXES];
} tide_cuda_links;

#ifdef __CUDACC__

#include "backends/cuda/kernels/block.cuh"

enum { CHANNEL = TIDE_CUDA_CONV_AXES + 1 };

struct place {
    int64_t along[CHANNEL + 1];
};

/* Element `number` among dims [first, last] of the array. */
inline place place_of(const tide_cuda_conv_array &array, int64_t number, int first, int last)
{
    place at = {};
#pragma unroll
    for (int dim = last; dim >= first; dim--) {
        int64_t outer = divide(number, array.sizes[dim]);
        at.along[dim] = number - outer * array.sizes[dim].value;
        number = outer;
    }
    return at;
}

template <class T> inline T *element(const tide_cuda_conv_array &array, const place &at)
{
    T *address = (T *)array.data;
#pragma unroll
    for (int dim = 0; dim <= CHANNEL; dim++)
        address += at.along[dim] * array.strides[dim];
    return address;
}

/* Sets the spatial dims of `to` to where a tap leads from `from`. False if there is no such position. */
inline bool follow(place &to, const place &from, const place &tap, const tide_cuda_links &l, bool to_output)
{
    bool exists = true;
#pragma unroll
    for (int dim = 1; dim < CHANNEL; dim++) {
        const tide_cuda_divisor &stride = l.stride[dim - 1];
        int64_t shift = tap.along[dim] * l.dilation[dim - 1] - l.padding[dim - 1];
        int64_t position = to_output ? from.along[dim] - shift : from.along[dim] * stride.value + shift;
        to.along[dim] = to_output && position > 0 ? divide(position, stride) : position;
        exists &= position >= 0 && to.along[dim] < (to_output ? l.output : l.input).sizes[dim].value &&
                  (!to_output || to.along[dim] * stride.value == position);
    }
    return exists;
}

/* A thread for each element of the output, or of the input if `Transposed`. */
template <class T, bool Transposed> __global__ void convolve(ARGUMENTS tide_cuda_links l)
{
    typedef math_type<T> Real;
    const tide_cuda_conv_array &target = Transposed ? l.input : l.output,
                               &source = Transposed ? l.output : l.input;
    const tide_cuda_divisor &group_inputs = l.weight.sizes[CHANNEL];
    int64_t taps = l.weight.sizes[1].value * l.weight.sizes[2].value * l.weight.sizes[3].value;
    int64_t terms = (Transposed ? l.group_outputs : group_inputs).value;
    EACH_INDEX (int64_t, number, target.numel) {
        place here = place_of(target, number, 0, CHANNEL), there = here;
        int64_t channel = here.along[CHANNEL],
                group = divide(channel, Transposed ? group_inputs : l.group_outputs);
        there.along[CHANNEL] = group * terms;
        Real sum = l.bias ? convert<Real>(((const T *)l.bias)[channel * l.bias_stride]) : 0;
        for (int64_t t = 0; t < taps; t++) {
            place tap = place_of(l.weight, t, 1, CHANNEL - 1);
            if (!follow(there, here, tap, l, Transposed))
                continue;
            tap.along[0] = Transposed ? group * terms : channel;
            tap.along[CHANNEL] = Transposed ? channel - group * group_inputs.value : 0;
            const T *x = element<T>(source, there), *w = element<T>(l.weight, tap);
            for (int64_t i = 0; i < terms; i++)
                sum += convert<Real>(x[i * source.strides[CHANNEL]]) *
                       convert<Real>(w[i * l.weight.strides[Transposed ? 0 : CHANNEL]]);
        }
        *element<T>(target, here) = convert<T>(sum);
    }
}

/* A block for each element of the weight. */
template <class T> __global__ void correlate(ARGUMENTS tide_cuda_links l)
{
    typedef math_type<T> Real;
    int64_t terms = divide(l.output.numel, l.output.sizes[CHANNEL]);
    for (int64_t number = blockIdx.x; number < l.weight.numel; number += gridDim.x) {
        place tap = place_of(l.weight, number, 0, CHANNEL), input;
        input.along[CHANNEL] =
            divide(tap.along[0], l.group_outputs) * l.weight.sizes[CHANNEL].value + tap.along[CHANNEL];
        Real sum = 0;
        for (int64_t i = threadIdx.x; i < terms; i += blockDim.x) {
            place output = place_of(l.output, i, 0, CHANNEL - 1);
            output.along[CHANNEL] = tap.along[0];
            input.along[0] = output.along[0];
            if (follow(input, output, tap, l, false))
                sum +=
                    convert<Real>(*element<T>(l.input, input)) * convert<Real>(*element<T>(l.output, output));
        }
        sum = block_reduce(sum, (Real)0, plus());
        if (threadIdx.x == 0)
            *element<T>(l.weight, tap) = convert<T>(sum);
    }
}

#endif

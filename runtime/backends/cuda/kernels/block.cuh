/* Joining a value across threads. Every thread of the warp or block must call, and all get the result. */
#pragma once

enum { WARP = 32 };
constexpr unsigned WHOLE_WARP = 0xFFFFFFFF;

/* The `value` of the lane whose number differs in the bits of `flip`. T is any whole number of words. */
template <class T> inline T swap_with_lane(T value, int flip)
{
    uint32_t words[sizeof(T) / 4];
    static_assert(sizeof words == sizeof(T));
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (uint32_t &word : words)
        word = __shfl_xor_sync(WHOLE_WARP, word, flip);
    memcpy(&value, words, sizeof value);
    return value;
}

/* Over each group of `lanes` neighbours, a power of two. `join(a, b)` must be associative and commutative. */
template <class T, class Join> inline T warp_reduce(T value, Join join, int lanes = WARP)
{
#pragma unroll
    for (int flip = lanes / 2; flip > 0; flip /= 2)
        value = join(value, swap_with_lane(value, flip));
    return value;
}

/* Over threadIdx.x, in a block with one row of whole warps. `identity` changes nothing when it is joined. */
template <class T, class Join> inline T block_reduce(T value, T identity, Join join)
{
    __shared__ T of_warps[WARP];
    int lane = threadIdx.x % WARP;
    value = warp_reduce(value, join);
    __syncthreads(); /* an earlier call may still be reading */
    if (lane == 0)
        of_warps[threadIdx.x / WARP] = value;
    __syncthreads();
    return warp_reduce(lane < blockDim.x / WARP ? of_warps[lane] : identity, join);
}

struct plus {
    template <class T> T operator()(T a, T b) const
    {
        return a + b;
    }
};

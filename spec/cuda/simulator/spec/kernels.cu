#define KERNEL extern "C" __global__ void

// Correct kernels

// Checks on the device, of operands that the compiler cannot see. Leaves the line of a failure in *failed.
#define CHECK(condition) if (!(condition)) *failed = __LINE__

template <class T> __device__ T opaque(T value)
{
    volatile T hidden = value;
    return hidden;
}

KERNEL integers(int *failed)
{
    CHECK(opaque(-7) / opaque(2) == -3 && opaque(-7) % opaque(2) == -1 && opaque(-7) / 3 == -2);
    CHECK(opaque(-(1ll << 40)) / opaque(3ll) == -366503875925 && opaque(~0ull) % opaque(10ull) == 5);
    CHECK(opaque(-8) >> opaque(1) == -4 && opaque(~0u) >> opaque(31) == 1 && opaque(1ll) << opaque(40) == 1ll << 40);
    CHECK(opaque((signed char)-3) * opaque((unsigned short)60000) == -180000);
    CHECK(__umulhi(opaque(~0u), opaque(16u)) == 15 && __mul64hi(opaque(-1ll << 62), opaque(8ll)) == -2);
    CHECK(__mul24(opaque(-3), opaque(5)) == -15 && __sad(opaque(-3), opaque(4), 1) == 8);
    CHECK(min(opaque(-1), opaque(1)) == -1 && min(opaque(~0u), opaque(1u)) == 1 && abs(opaque(-5)) == 5);
    CHECK(__popc(opaque(-1)) == 32 && __clz(opaque(1)) == 31 && __ffsll(opaque(1ll << 40)) == 41);
    CHECK(__brev(opaque(6u)) == 0x60000000 && (opaque(0xabcdu) >> 4 & 0xff) == 0xbc);
    CHECK(__byte_perm(opaque(0x33221100), opaque(0x77665544), opaque(0x0257)) == 0x00225577);
    CHECK(__funnelshift_l(opaque(0x80000000u), opaque(1u), opaque(33u)) == 3);
}

#define CONVERTED(instruction, x) [] { \
    unsigned short half; \
    asm(instruction " %0, %1;" : "=h"(half) : "f"(opaque(x))); \
    return half; \
}()

__device__ float widened(unsigned short half)
{
    float wide;
    asm("{.reg.b16 h; mov.b16 h, %1; cvt.f32.f16 %0, h;}" : "=f"(wide) : "h"(opaque(half)));
    return wide;
}

KERNEL conversions(int *failed)
{
    CHECK(CONVERTED("cvt.rn.f16.f32", 1 + 0x1p-11f) == 0x3c00 && CONVERTED("cvt.rn.f16.f32", 1 + 0x3p-11f) == 0x3c02);
    CHECK(CONVERTED("cvt.rn.f16.f32", 65520.f) == 0x7c00 && CONVERTED("cvt.rz.f16.f32", -1e9f) == 0xfbff);
    CHECK(CONVERTED("cvt.rn.f16.f32", 0x3p-25f) == 2 && CONVERTED("cvt.rn.satfinite.f16.f32", 1e9f) == 0x7bff);
    CHECK(CONVERTED("cvt.rn.bf16.f32", -3.1415927f) == 0xc049 && CONVERTED("cvt.rn.relu.bf16.f32", -1.f) == 0);
    CHECK(widened(1) == 0x1p-24f && widened(0xc100) == -2.5f && isinf(widened(0x7c00)) && isnan(widened(0x7e00)));
    CHECK(__float2int_rn(opaque(2.5f)) == 2 && __float2int_rd(opaque(-0.5f)) == -1);
    CHECK(__float2int_rz(opaque(1e20f)) == 0x7fffffff && __float2uint_rz(opaque(-1.f)) == 0);
    CHECK(__float2int_rz(opaque(nanf(""))) == 0 && __double2ull_rz(opaque(1e19)) == 10000000000000000000ull);
    CHECK(__int2float_rz(opaque(0x7fffffff)) == 2147483520.f && __ull2float_rn(opaque(~0ull)) == 0x1p64f);
    CHECK(__fadd_ru(opaque(1.f), opaque(1e-30f)) == 1 + 0x1p-23f && __saturatef(opaque(7.f)) == 1);
    CHECK(__double2float_rd(opaque(0.1)) < 0.1f && nextafterf(opaque(1.f), 2) == 1 + 0x1p-23f);
    unsigned pair;
    asm("{.reg.b32 p; cvt.rn.f16x2.f32 p, %1, %2; fma.rn.f16x2 %0, p, p, p;}" : "=r"(pair) : "f"(2.f), "f"(1.f));
    CHECK(pair == 0x46004000);
}

KERNEL warps(int *failed)
{
    int lane = threadIdx.x % 32;
    CHECK(__shfl_xor_sync(~0u, lane, 5) == (lane ^ 5));
    CHECK(__shfl_sync(~0u, lane * 1.5, 2, 8) == (lane / 8 * 8 + 2) * 1.5);
    CHECK(__shfl_up_sync(~0u, lane, 3, 16) == (lane % 16 < 3 ? lane : lane - 3));
    CHECK(__shfl_down_sync(~0u, lane, 3, 16) == (lane % 16 > 12 ? lane : lane + 3));
    CHECK(__ballot_sync(~0u, lane % 4 == 0) == 0x11111111);
    CHECK(__any_sync(~0u, lane == 7) + 2 * __all_sync(~0u, lane == 7) == 1);
    CHECK(__match_any_sync(~0u, lane / 8) == 0xffu << lane / 8 * 8);
    CHECK(__reduce_add_sync(~0u, lane) + __reduce_min_sync(~0u, lane - 5) == 491);
    if (lane < 4)
        CHECK(__activemask() == 0xf);
    CHECK(__syncthreads_count(lane == 0) == blockDim.x / 32);
    CHECK(__syncthreads_or(threadIdx.x == 40) + 2 * __syncthreads_and(lane > 0) == 1);
}

KERNEL sum(float *values)
{
    __shared__ float partial[128];
    partial[threadIdx.x] = values[1 + blockIdx.x * 128 + threadIdx.x];
    for (int half = 64; half > 0; half /= 2) {
        if (half >= 32)
            __syncthreads();
        else
            __syncwarp();
        if (threadIdx.x < half)
            partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        atomicAdd(values, partial[0]);
}

struct Table {
    char step;
    int *out;
    short entries[5];
};

__constant__ int primes[] = {2, 3, 5, 7, 11};

__device__ __noinline__ int2 pick(const short *entries, const int *more, int i)
{
    return {entries[i], more[i]};
}

KERNEL spaces(const __grid_constant__ Table table)
{
    extern __shared__ int dynamic[];
    int i = threadIdx.x, local[5];
    for (int j = 0; j < 5; j++)
        local[j] = primes[j] * table.step;
    dynamic[4 - i] = pick(table.entries, local, i).y;
    __syncthreads();
    int2 picked = pick(table.entries, dynamic, i);
    table.out[i] = picked.x + picked.y;
}

struct Product {
    unsigned short a[16][16], b[16][8]; // bfloat16
    float c[16][8];
};

__device__ unsigned shared_address(const void *pointer)
{
    return __cvta_generic_to_shared(pointer);
}

KERNEL multiply(Product *p)
{
    __shared__ __align__(16) unsigned short a[16][16], b[16][8];
    int lane = threadIdx.x;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(&a[lane / 2][lane % 2 * 8])),
                 "l"(&p->a[lane / 2][lane % 2 * 8]));
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, 8;" ::"r"(shared_address(&b[lane / 2][lane % 2 * 4])),
                 "l"(&p->b[lane / 2][lane % 2 * 4]));
    asm volatile("cp.async.commit_group; cp.async.wait_group 0;" ::: "memory");
    __syncwarp();
    float2 *upper = (float2 *)&p->c[lane / 4][lane % 4 * 2], *lower = upper + 32;
    asm volatile("{.reg.b32 a<4>, b<2>;"
                 "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {a0, a1, a2, a3}, [%4];"
                 "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {b0, b1}, [%5];"
                 "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {a0, a1, a2, a3},"
                 "  {b0, b1}, {%0, %1, %2, %3};}"
                 : "+f"(upper->x), "+f"(upper->y), "+f"(lower->x), "+f"(lower->y)
                 : "r"(shared_address(&a[lane % 16][lane / 16 * 8])), "r"(shared_address(b[lane % 16])));
}

KERNEL branch_table(int *values)
{
    asm volatile("{ targets: .branchtargets first, second; brx.idx %0, targets;"
                 "first: add.s32 %0, %0, 10; second: add.s32 %0, %0, 100; }" : "+r"(values[threadIdx.x]));
}

KERNEL take_tickets(int *tickets)
{
    tickets[1 + atomicAdd(tickets, 1)] = blockIdx.x * blockDim.x + threadIdx.x;
}

// Faulty kernels, for 64 threads and 64 zeros

KERNEL __launch_bounds__(64) past_the_end(int *data)
{
    data[threadIdx.x + 1] = 1;
}

KERNEL misaligned_vector(int *data)
{
    *(int4 *)(data + 2) = make_int4(1, 2, 3, 4);
}

KERNEL past_shared(int *data)
{
    __shared__ int tile[63];
    tile[threadIdx.x] = 1;
    __syncthreads();
    data[threadIdx.x] = tile[data[threadIdx.x]];
}

KERNEL missing_barrier(int *data)
{
    __shared__ int tile[64];
    tile[threadIdx.x] = data[threadIdx.x];
    __syncwarp();
    data[threadIdx.x] = tile[63 - threadIdx.x];
}

KERNEL divergent_barrier(int *data)
{
    if (threadIdx.x < 32)
        asm volatile("bar.sync 0; // one");
    else
        asm volatile("bar.sync 0; // another");
}

KERNEL shuffle_after_exit(int *data)
{
    if (threadIdx.x < 60)
        data[threadIdx.x] = __shfl_down_sync(~0u, threadIdx.x, 1);
}

KERNEL trapping(int *data)
{
    __trap();
}

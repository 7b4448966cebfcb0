/* CUDA's math library, which uses most of PTX's arithmetic, against the host's. */
#include "support.h"

#include <float.h>
#include <math.h>

/* Functions that the host lacks, from those that it has. */
static long double rsqrt_of(long double x)
{
    return 1 / sqrtl(x);
}

static long double sinpi_of(long double x)
{
    return x == floorl(x) && isfinite(x) ? 0 : sinl(fmodl(x, 2) * M_PIl);
}

static long double cospi_of(long double x)
{
    return sinpi_of(fmodl(x, 2) + 0.5L);
}

static long double rcbrt_of(long double x)
{
    return 1 / cbrtl(x);
}

static long double normcdf_of(long double x)
{
    return erfcl(-x * M_SQRT1_2l) / 2;
}

static long double erfinv_of(long double x)
{
    if (!(fabsl(x) < 1))
        return fabsl(x) == 1 ? x * HUGE_VALL : (long double)NAN;
    long double root = 0;
    for (int step = 0; step < 100; step++)
        root -= (erfl(root) - x) * expl(root * root) / M_2_SQRTPIl;
    return root;
}

/* clang-format off */
#define SHARED_UNARY(X) \
    X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(cbrt) X(ceil) X(cos) X(cosh) X(erf) X(erfc) X(exp) \
    X(exp10) X(exp2) X(expm1) X(fabs) X(floor) X(lgamma) X(log) X(log10) X(log1p) X(log2) X(logb) \
    X(nearbyint) X(rint) X(round) X(sin) X(sinh) X(sqrt) X(tan) X(tanh) X(tgamma) X(trunc)
#define BESSEL(X) X(j0) X(j1) X(y0) X(y1)
#define CUDA_UNARY(X) X(rsqrt) X(rcbrt) X(sinpi) X(cospi) X(normcdf) X(erfinv)
#define BINARY(X) X(atan2) X(copysign) X(fdim) X(fmax) X(fmin) X(fmod) X(hypot) X(pow) X(remainder)
/* clang-format on */

#define KERNELS(name, arguments) \
    "KERNEL(float, " #name "_f32, " #name "f" arguments ") KERNEL(double, " #name "_f64, " #name arguments ")"
#define UNARY_KERNELS(name) KERNELS(name, "(x)")
#define BINARY_KERNELS(name) KERNELS(name, "(x, y)")

static const char source[] =
    "#define KERNEL(T, name, value) extern \"C\" __global__ void name(double (*rows)[3]) {"
    "double *row = rows[blockIdx.x * blockDim.x + threadIdx.x]; T x = row[0], y = row[1]; row[2] = value; }\n" SHARED_UNARY(
        UNARY_KERNELS) BESSEL(UNARY_KERNELS) CUDA_UNARY(UNARY_KERNELS) BINARY(BINARY_KERNELS);

typedef struct {
    const char *name;
    long double (*unary)(long double), (*binary)(long double, long double);
    double floor; /* of the scale against which an error is measured */
} function;

#define SHARED_ENTRY(name) {#name, .unary = name##l},
#define BESSEL_ENTRY(name) {#name, .unary = name##l, .floor = 1e3},
#define CUDA_ENTRY(name) {#name, .unary = name##_of},
#define BINARY_ENTRY(name) {#name, .binary = name##l},

static const function functions[] = {SHARED_UNARY(SHARED_ENTRY) BESSEL(BESSEL_ENTRY) CUDA_UNARY(CUDA_ENTRY)
                                         BINARY(BINARY_ENTRY)};

static const double inputs[] = {0,         1e-310, 1e-40, 1e-9,  0.1,      0.5,        0.75, 0.999,
                                1,         1.5,    2.5,   3,     7.3,      20.25,      88,   700.5,
                                123456.75, 1e10,   3e38,  1e300, HUGE_VAL, (double)NAN};

enum { VALUES = 2 * COUNT(inputs) };

static double rounded(long double value, int bits)
{
    return bits == 32 ? (double)(float)value : (double)value;
}

static double input(int index, int bits)
{
    return rounded(index % 2 ? -inputs[index / 2] : inputs[index / 2], bits);
}

static int count_errors(const function *f, int bits)
{
    static double rows[VALUES * VALUES][3];
    int blocks = f->binary ? VALUES : 1, errors = 0;
    for (int i = 0; i < blocks * VALUES; i++)
        memcpy(rows[i], (double[3]){input(i % VALUES, bits), input(i / VALUES, bits)}, sizeof rows[i]);
    char name[32];
    snprintf(name, sizeof name, "%s_f%d", f->name, bits);
    OK(run(name, blocks, VALUES, rows, sizeof rows));

    double epsilon = bits == 32 ? (double)FLT_EPSILON : DBL_EPSILON,
           tiny = bits == 32 ? (double)FLT_MIN : DBL_MIN;
    for (int i = 0; i < blocks * VALUES; i++) {
        double x = rows[i][0], y = rows[i][1], actual = rows[i][2];
        double expected = rounded(f->binary ? f->binary(x, y) : f->unary(x), bits);
        if (actual == expected || (isnan(actual) && isnan(expected)) ||
            (isfinite(expected) &&
             fabs(actual - expected) <= 10 * epsilon * (fabs(expected) + f->floor + tiny)))
            continue;
        print_error("%s(%g, %g) is %.17g, not %.17g\n", name, x, y, actual, expected);
        errors++;
    }
    return errors;
}

SPEC(every_function_is_within_ten_ulps)
{
    int errors = 0;
    for (size_t i = 0; i < COUNT(functions); i++)
        errors += count_errors(&functions[i], 32) + count_errors(&functions[i], 64);
    assert_int_equal(errors, 0);
}

int main(void)
{
    compile(source);
    const struct CMUnitTest specs[] = {IN_CONTEXT(every_function_is_within_ten_ulps)};
    return cmocka_run_group_tests(specs, NULL, NULL);
}

/* Kernels give the right results, and faulty ones are caught. */
#include "support.h"

#include <unistd.h>

SPEC(instructions_give_the_results_worked_out_by_hand)
{
    const char *names[] = {"integers", "conversions", "warps"};
    for (size_t i = 0; i < COUNT(names); i++) {
        int failed_line = 0;
        OK(run(names[i], 1, 64, &failed_line, sizeof failed_line));
        assert_int_equal(failed_line, 0);
    }
    int values[] = {0, 1};
    OK(run("branch_table", 1, 2, values, sizeof values));
    assert_memory_equal(values, ((int[]){110, 101}), sizeof values);
}

SPEC(blocks_reduce_through_shared_memory_and_atomics)
{
    float values[1 + 512];
    for (int i = 0; i <= 512; i++)
        values[i] = (float)i;
    OK(run("sum", 4, 128, values, sizeof values));
    assert_int_equal(values[0], 512 * 513 / 2);
}

SPEC(a_function_reaches_every_space_through_generic_pointers)
{
    struct {
        char step;
        CUdeviceptr out;
        short entries[5];
    } table = {10, allocate(5 * sizeof(int)), {-1, -2, -3, -4, -5}};
    OK(cuLaunchKernel(kernel("spaces"), 1, 1, 1, 5, 1, 1, 5 * sizeof(int), NULL, (void *[]){&table}, NULL));
    int out[5];
    OK(cuMemcpyDtoH(out, table.out, sizeof out));
    assert_memory_equal(out, ((int[]){109, 68, 47, 26, 15}), sizeof out);
}

static uint16_t bfloat16(int value)
{
    uint32_t bits;
    memcpy(&bits, &(float){(float)value}, sizeof bits);
    return bits >> 16;
}

SPEC(tensor_cores_multiply_what_was_copied_asynchronously)
{
    struct {
        uint16_t a[16][16], b[16][8];
        float c[16][8];
    } p;
    float expected[16][8];
    for (int row = 0; row < 16; row++) {
        for (int column = 0; column < 8; column++) {
            expected[row][column] = p.c[row][column] = (float)(row - column);
            for (int k = 0; k < 16; k++) {
                int a = row * 16 + k - 100, b = k * 8 + column - 50;
                p.a[row][k] = bfloat16(a);
                p.b[k][column] = bfloat16(b);
                expected[row][column] += (float)(a * b);
            }
        }
    }
    OK(run("multiply", 1, 32, &p, sizeof p));
    assert_memory_equal(p.c, expected, sizeof expected);
}

SPEC(the_order_of_threads_differs_between_launches)
{
    int first[1 + 256] = {0}, second[1 + 256] = {0};
    OK(run("take_tickets", 4, 64, first, sizeof first));
    OK(run("take_tickets", 4, 64, second, sizeof second));
    assert_int_equal(first[0], 256);
    assert_memory_not_equal(first, second, sizeof first);
}

/* Diverts stderr until assert_reported. */
static FILE *reports;
static int original_stderr;

static void collect_reports(void)
{
    reports = tmpfile();
    original_stderr = dup(STDERR_FILENO);
    dup2(fileno(reports), STDERR_FILENO);
}

static void assert_reported(const char *text)
{
    char report[512] = "";
    dup2(original_stderr, STDERR_FILENO);
    close(original_stderr);
    assert_true(pread(fileno(reports), report, sizeof report - 1, 0) >= 0);
    fclose(reports);
    if (!strstr(report, text))
        fail_msg("'%s' is not in '%s'", text, report);
}

SPEC(faults_are_reported_and_stick)
{
    const struct {
        const char *kernel, *report;
        CUresult error;
    } faults[] = {
        {"past_the_end", "thread (63, 0, 0): out-of-bounds write of 4 bytes at global",
         CUDA_ERROR_ILLEGAL_ADDRESS},
        {"misaligned_vector", "misaligned write of 16 bytes", CUDA_ERROR_MISALIGNED_ADDRESS},
        {"past_shared", "out-of-bounds write of 4 bytes at shared", CUDA_ERROR_ILLEGAL_ADDRESS},
        {"missing_barrier", "race", CUDA_ERROR_LAUNCH_FAILED},
        {"divergent_barrier", "divergent barrier", CUDA_ERROR_LAUNCH_FAILED},
        {"shuffle_after_exit", "exited or absent lanes 0xf0000000", CUDA_ERROR_LAUNCH_FAILED},
        {"trapping", "trapping, PTX line", CUDA_ERROR_LAUNCH_FAILED},
    };
    for (size_t i = 0; i < COUNT(faults); i++) {
        int data[64] = {0};
        collect_reports();
        CUresult result = run(faults[i].kernel, 1, 64, data, sizeof data);
        assert_reported(faults[i].report);
        assert_int_equal(result, faults[i].error);
        assert_int_equal(cuMemAlloc(&(CUdeviceptr){0}, 1), faults[i].error);
        OK(close_context(NULL));
        OK(open_context(NULL));
    }
}

SPEC(launches_beyond_the_limits_are_refused)
{
    CUfunction bounded = kernel("past_the_end"), unbounded = kernel("take_tickets");
    void *parameters[] = {&(CUdeviceptr){allocate(8)}};
    collect_reports();
    FAILS(cuLaunchKernel(bounded, 1, 1, 1, 65, 1, 1, 0, NULL, parameters, NULL), INVALID_VALUE);
    FAILS(cuLaunchKernel(unbounded, 0, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL), INVALID_VALUE);
    FAILS(cuLaunchKernel(unbounded, 1, 65536, 1, 1, 1, 1, 0, NULL, parameters, NULL), INVALID_VALUE);
    FAILS(cuLaunchKernel(unbounded, 1, 1, 1, 32, 33, 1, 0, NULL, parameters, NULL), INVALID_VALUE);
    FAILS(cuLaunchKernel(bounded, 1, 1, 1, 1, 1, 1, 49153, NULL, parameters, NULL), INVALID_VALUE);
    assert_reported("past_the_end cannot run as (1, 1, 1) blocks of (65, 1, 1) threads");
    OK(cuFuncSetAttribute(bounded, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 49153));
    OK(cuLaunchKernel(bounded, 1, 1, 1, 1, 1, 1, 49153, NULL, parameters, NULL));
    OK(cuCtxSynchronize());
}

SPEC(only_known_ptx_loads)
{
    CUmodule other;
    FAILS(cuModuleLoadData(&other, "\177ELF"), NO_BINARY_FOR_GPU);
    collect_reports();
    FAILS(cuModuleLoadData(&other, ".version 9.0\n.entry k() { wgmma.fence.sync.aligned; }"), INVALID_PTX);
    assert_reported("line 2: unknown instruction 'wgmma.fence.sync.aligned'");
}

int main(void)
{
    compile("#include \"kernels.cu\"");
    const struct CMUnitTest specs[] = {
        IN_CONTEXT(instructions_give_the_results_worked_out_by_hand),
        IN_CONTEXT(blocks_reduce_through_shared_memory_and_atomics),
        IN_CONTEXT(a_function_reaches_every_space_through_generic_pointers),
        IN_CONTEXT(tensor_cores_multiply_what_was_copied_asynchronously),
        IN_CONTEXT(the_order_of_threads_differs_between_launches),
        IN_CONTEXT(faults_are_reported_and_stick),
        IN_CONTEXT(launches_beyond_the_limits_are_refused),
        IN_CONTEXT(only_known_ptx_loads),
    };
    return cmocka_run_group_tests(specs, NULL, NULL);
}

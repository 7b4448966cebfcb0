/* The C API, used as a host would: through the public headers, and linked with libtide alone. */
#include "support.h"
#include "tide/autograd.h"
#include "tide/graph_run.h"
#include "tide/interrupt.h"

static const float one_to_six[] = {1, 2, 3, 4, 5, 6};

static tide_tensor *matrix(int64_t rows, int64_t columns)
{
    tide_tensor *tensor = NULL;
    tide_shape shape = {2, {rows, columns}};
    assert_ok(tide_tensor_from_host(&tensor, one_to_six, &shape, TIDE_FLOAT32, TIDE_CPU));
    return tensor;
}

static void a_tensor_holds_what_it_was_given(void **state)
{
    (void)state;
    tide_tensor *x = matrix(2, 3);
    assert_string_equal(tide_tensor_describe(x).text, "f32[2, 3]");

    tide_layout layout;
    assert_ok(tide_tensor_layout(&layout, x));
    assert_int_equal(layout.strides[0], 3);
    assert_memory_equal(layout.data, one_to_six, sizeof one_to_six);

    int64_t integers[6];
    assert_ok(tide_tensor_to_host(integers, x, TIDE_INT64));
    assert_int_equal(integers[5], 6);
    tide_tensor_release(x);
}

static void a_view_outlives_its_base_and_dims_count_from_zero(void **state)
{
    (void)state;
    tide_tensor *x = matrix(2, 3);
    tide_tensor *view = apply("transpose", (tide_value[]){of_tensor(x), of_int(0), of_int(1)}, 3);
    tide_tensor_release(x);
    assert_values(view, (float[]){1, 4, 2, 5, 3, 6}, 6);
    tide_tensor_release(view);
}

static void ops_broadcast_and_write_in_place(void **state)
{
    (void)state;
    tide_tensor *column = matrix(2, 1), *row = matrix(1, 3);
    tide_tensor *sum = apply("add", (tide_value[]){of_tensor(column), of_tensor(row)}, 2);
    assert_values(sum, (float[]){2, 3, 4, 3, 4, 5}, 6);

    assert_ok(tide_apply_in_place(tide_op_find("mul"), (tide_value[]){of_tensor(sum), of_int(10)}, 2));
    assert_values(sum, (float[]){20, 30, 40, 30, 40, 50}, 6);
    tide_tensor_release(sum);
    tide_tensor_release(row);
    tide_tensor_release(column);
}

static void backward_fills_the_gradient_once(void **state)
{
    (void)state;
    tide_tensor *x = matrix(1, 3);
    assert_ok(tide_tensor_set_requires_grad(x, true));
    tide_tensor *squares = apply("mul", (tide_value[]){of_tensor(x), of_tensor(x)}, 2);
    tide_tensor *loss = apply("sum", (tide_value[]){of_tensor(squares)}, 1);
    tide_tensor_release(squares);

    tide_backward_options options = {0};
    assert_ok(tide_backward((tide_tensors){&loss, 1}, &options));
    assert_values(tide_tensor_grad(x), (float[]){2, 4, 6}, 3);
    assert_int_equal(tide_backward((tide_tensors){&loss, 1}, &options), TIDE_INVALID);
    assert_non_null(strstr(tide_error_message(), "retain_graph"));
    tide_tensor_release(loss);
    tide_tensor_release(x);
}

static void no_grad_records_nothing(void **state)
{
    (void)state;
    tide_tensor *x = matrix(1, 3);
    assert_ok(tide_tensor_set_requires_grad(x, true));
    tide_modes before = tide_set_modes((tide_modes){.no_grad = true});
    tide_tensor *y = apply("neg", (tide_value[]){of_tensor(x)}, 1);
    tide_set_modes(before);
    assert_false(tide_tensor_requires_grad(y));
    tide_tensor_release(y);
    tide_tensor_release(x);
}

static void an_interrupt_stops_one_backward_pass(void **state)
{
    (void)state;
    tide_tensor *x = matrix(1, 1);
    assert_ok(tide_tensor_set_requires_grad(x, true));
    tide_interrupt interrupt = {0};
    tide_interrupt_watch(&interrupt);
    tide_interrupt_request(&interrupt);
    tide_tensor *y = apply("neg", (tide_value[]){of_tensor(x)}, 1); /* one kernel, which finishes */

    tide_backward_options options = {0};
    assert_int_equal(tide_backward((tide_tensors){&y, 1}, &options), TIDE_INTERRUPTED);
    assert_null(tide_tensor_grad(x));
    assert_ok(tide_backward((tide_tensors){&y, 1}, &options));
    assert_values(tide_tensor_grad(x), (float[]){-1}, 1);
    assert_ptr_equal(tide_interrupt_watch(NULL), &interrupt);
    tide_tensor_release(y);
    tide_tensor_release(x);
}

static void an_interrupt_stops_a_loop_in_a_graph(void **state)
{
    (void)state;
    static const char text[] = "graph(%trips : int, %goes_on : bool):\n"
                               "  prim::Loop(%trips, %goes_on)\n"
                               "    block0(%trip : int):\n"
                               "      -> (%goes_on)\n"
                               "  return ()";
    tide_graph *graph = NULL;
    assert_ok(tide_graph_parse(&graph, text, strlen(text)));
    tide_interrupt interrupt = {0};
    tide_interrupt_watch(&interrupt);
    tide_interrupt_request(&interrupt);

    tide_values results = {0};
    const tide_value inputs[] = {of_int(1000), {TIDE_VALUE_BOOL, .integer = true}};
    assert_int_equal(tide_graph_run(&results, graph, inputs, 2, NULL), TIDE_INTERRUPTED);
    assert_ok(tide_graph_run(&results, graph, inputs, 2, NULL));
    tide_interrupt_watch(NULL);
    tide_values_release(&results);
    tide_graph_release(graph);
}

static void a_failure_gives_a_status_and_a_message_and_no_result(void **state)
{
    (void)state;
    tide_tensor *a = matrix(2, 3), *b = matrix(3, 2);
    const tide_op *add = tide_op_find("add");
    tide_results results = {0};
    assert_int_equal(tide_apply(&results, add, (tide_value[]){of_tensor(a), of_tensor(b)}, 2), TIDE_INVALID);
    assert_non_null(strstr(tide_error_message(), "add: cannot broadcast f32[2, 3] with f32[3, 2]"));
    assert_int_equal(tide_apply(&results, add, (tide_value[]){of_tensor(a)}, 1), TIDE_INVALID);
    assert_non_null(strstr(tide_error_message(), "other is missing"));
    assert_null(results.tensors[0]);
    assert_null(tide_op_find("no_such_op"));

    tide_tensor *huge = NULL;
    tide_shape overflowing = {2, {INT64_MAX, 4}};
    assert_int_not_equal(tide_tensor_empty(&huge, &overflowing, TIDE_FLOAT32, TIDE_CPU), TIDE_OK);
    assert_null(huge);
    tide_tensor_release(b);
    tide_tensor_release(a);
}

/* Runs last, so it speaks for the others. */
static void releasing_returns_all_memory(void **state)
{
    (void)state;
    tide_memory_stats stats;
    assert_ok(tide_get_memory_stats(&stats, TIDE_CPU));
    assert_int_not_equal(stats.peak, 0);
    assert_int_equal(stats.allocated, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tensor_holds_what_it_was_given),
        cmocka_unit_test(a_view_outlives_its_base_and_dims_count_from_zero),
        cmocka_unit_test(ops_broadcast_and_write_in_place),
        cmocka_unit_test(backward_fills_the_gradient_once),
        cmocka_unit_test(no_grad_records_nothing),
        cmocka_unit_test(an_interrupt_stops_one_backward_pass),
        cmocka_unit_test(an_interrupt_stops_a_loop_in_a_graph),
        cmocka_unit_test(a_failure_gives_a_status_and_a_message_and_no_result),
        cmocka_unit_test(releasing_returns_all_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

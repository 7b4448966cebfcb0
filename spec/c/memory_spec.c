/* Tensors on memory that is not tide's. */
#include <dlpack/dlpack.h>
#include <stdlib.h>

#include "support.h"
#include "tide/dlpack.h"
#include "tide/storage.h"

typedef struct ledger {
    int releases;
    void *data;
    size_t bytes;
} ledger;

static void note_release(void *context, void *data, size_t bytes)
{
    ledger *l = context;
    *l = (ledger){l->releases + 1, data, bytes};
}

static void a_blob_is_shared_and_given_back_after_its_last_view(void **state)
{
    (void)state;
    float data[] = {1, 2, 3, 4, 5, 6};
    ledger l = {0};
    tide_tensor *x;
    tide_geometry geometry = {TIDE_FLOAT32, {2, {2, 2}}, .strides = (int64_t[]){1, 3}, .offset = 1};
    assert_ok(tide_tensor_from_blob(&x, data, &geometry, TIDE_CPU, (tide_deleter){note_release, &l}));
    assert_values(x, (float[]){2, 5, 3, 6}, 4);

    tide_tensor *view = apply("transpose", (tide_value[]){of_tensor(x), of_int(0), of_int(1)}, 3);
    tide_tensor_release(x);
    assert_ok(tide_apply_in_place(tide_op_find("neg"), (tide_value[]){of_tensor(view)}, 1));
    assert_memory_equal(data, ((float[]){1, -2, -3, 4, -5, -6}), sizeof data);
    assert_int_equal(l.releases, 0);
    tide_tensor_release(view);
    assert_true(l.releases == 1 && l.data == data && l.bytes == sizeof data);
}

static void a_refused_blob_is_given_back_at_once(void **state)
{
    (void)state;
    static float data[4];
    const struct {
        void *data;
        tide_geometry geometry;
        tide_device device;
        const char *complaint;
    } cases[] = {
        {data, {TIDE_FLOAT32, .shape = {1, {-1}}}, TIDE_CPU, "negative size"},
        {data, {TIDE_FLOAT32, {1, {2}}, .strides = (int64_t[]){-1}}, TIDE_CPU, "negative one"},
        {data, {TIDE_FLOAT32, {1, {5}}, .strides = (int64_t[]){INT64_MAX / 2}}, TIDE_CPU, "overflows"},
        {data, {TIDE_FLOAT32, .shape = {13, {0}}}, TIDE_CPU, "13 dims"},
        {data, {(tide_dtype)99, .shape = {0}}, TIDE_CPU, "unknown dtype"},
        {data, {TIDE_FLOAT32, .shape = {0}}, {(tide_device_type)9, 0}, "unknown device"},
        {(char *)data + 1, {TIDE_FLOAT32, .shape = {0}}, TIDE_CPU, "not aligned"},
        {NULL, {TIDE_FLOAT32, .shape = {0}}, TIDE_CPU, "NULL"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ledger l = {0};
        tide_tensor *x = NULL;
        tide_deleter deleter = {note_release, &l};
        assert_refused(tide_tensor_from_blob(&x, cases[i].data, &cases[i].geometry, cases[i].device, deleter),
                       cases[i].complaint);
        assert_true(!x && l.releases == 1 && l.data == cases[i].data);
    }
}

static void an_empty_blob_needs_no_address(void **state)
{
    (void)state;
    ledger l = {0};
    tide_tensor *x;
    tide_geometry geometry = {TIDE_FLOAT32, .shape = {2, {3, 0}}};
    assert_ok(tide_tensor_from_blob(&x, NULL, &geometry, TIDE_CPU, (tide_deleter){note_release, &l}));
    tide_tensor *sum = apply("sum", (tide_value[]){of_tensor(x)}, 1);
    assert_values(sum, (float[]){0}, 1);
    tide_tensor_release(sum);
    tide_tensor_release(x);
    assert_int_equal(l.releases, 1);
}

static void *allocate_up_to_a_kilobyte(void *context, size_t bytes)
{
    (void)context;
    return bytes <= 1024 ? malloc(bytes) : NULL;
}

static void free_and_note(void *context, void *data, size_t bytes)
{
    note_release(context, data, bytes);
    free(data);
}

static void an_allocator_is_asked_for_the_span_and_may_refuse(void **state)
{
    (void)state;
    ledger l = {0};
    tide_allocator allocator = {allocate_up_to_a_kilobyte, free_and_note, &l};
    tide_geometry geometry = {TIDE_INT16, {2, {2, 3}}, .strides = (int64_t[]){10, 2}};
    tide_tensor *x;
    assert_ok(tide_tensor_with_allocator(&x, &geometry, TIDE_CPU, &allocator));
    assert_ok(tide_apply_in_place(tide_op_find("fill"), (tide_value[]){of_tensor(x), of_int(7)}, 2));
    assert_values(x, (float[]){7, 7, 7, 7, 7, 7}, 6);
    tide_tensor_release(x);
    assert_true(l.releases == 1 && l.bytes == 30);

    tide_storage *storage;
    assert_int_equal(tide_storage_with_allocator(&storage, 1025, TIDE_CPU, &allocator), TIDE_OUT_OF_MEMORY);
    assert_int_equal(l.releases, 1);
}

static void a_storage_bounds_its_tensors_and_handles_count_references(void **state)
{
    (void)state;
    float data[] = {1, 2, 3};
    ledger l = {0};
    tide_storage *storage, *retained, *adopted;
    tide_tensor *x, *again, *taken;
    assert_ok(
        tide_storage_from_blob(&storage, data, sizeof data, TIDE_CPU, (tide_deleter){note_release, &l}));
    assert_refused(
        tide_tensor_from_storage(&x, storage, &(tide_geometry){TIDE_FLOAT32, {1, {3}}, .offset = 1}),
        "needs 16 bytes, but the storage has 12");
    assert_ok(tide_tensor_from_storage(&x, storage, &(tide_geometry){TIDE_FLOAT32, {1, {2}}, .offset = 1}));

    assert_ok(tide_storage_from_handle(&retained, storage, true));
    assert_ok(tide_storage_from_handle(&adopted, storage, false));
    tide_storage_release(retained);
    tide_storage_release(adopted);
    assert_ok(tide_tensor_from_handle(&again, x, true));
    assert_ok(tide_tensor_from_handle(&taken, x, false));
    tide_tensor_release(taken);
    assert_values(again, (float[]){2, 3}, 2);
    assert_int_equal(l.releases, 0);
    tide_tensor_release(again);
    assert_int_equal(l.releases, 1);
    assert_refused(tide_tensor_from_handle(&x, NULL, true), "NULL");
}

static void dlpack_describes_a_view_and_keeps_it_alive(void **state)
{
    (void)state;
    int16_t data[] = {1, 2, 3, 4, 5, 6};
    ledger l = {0};
    tide_tensor *x;
    tide_geometry geometry = {TIDE_INT16, {2, {2, 2}}, .strides = (int64_t[]){1, 3}, .offset = 1};
    assert_ok(tide_tensor_from_blob(&x, data, &geometry, TIDE_CPU, (tide_deleter){note_release, &l}));
    DLManagedTensor *managed, *round_trip;
    assert_ok(tide_tensor_to_dlpack(&managed, x));
    assert_ok(tide_tensor_to_dlpack(&round_trip, x));
    tide_tensor_release(x);

    const DLTensor *t = &managed->dl_tensor;
    assert_ptr_equal((char *)t->data + t->byte_offset, &data[1]);
    assert_true(t->device.device_type == kDLCPU && t->dtype.code == kDLInt && t->dtype.bits == 16);
    assert_true(t->ndim == 2 && t->shape[1] == 2 && t->strides[1] == 3);
    managed->deleter(managed);

    assert_ok(tide_tensor_from_dlpack(&x, round_trip));
    assert_values(x, (float[]){2, 5, 3, 6}, 4);
    assert_int_equal(l.releases, 0);
    tide_tensor_release(x);
    assert_int_equal(l.releases, 1);
}

static void note_dlpack_release(DLManagedTensor *managed)
{
    note_release(managed->manager_ctx, NULL, 0);
}

static void dlpack_from_elsewhere_is_deleted_once_whatever_happens(void **state)
{
    (void)state;
    double data[] = {1, 2, 3};
    ledger l = {0};
    DLTensor sound = {data, {kDLCPU, 0}, 1, {kDLFloat, 64, 1}, (int64_t[]){2}, .byte_offset = sizeof *data};
    DLManagedTensor managed = {sound, &l, note_dlpack_release};
    tide_tensor *x;
    assert_ok(tide_tensor_from_dlpack(&x, &managed));
    assert_values(x, (float[]){2, 3}, 2);
    assert_int_equal(l.releases, 0);
    tide_tensor_release(x);

    managed.dl_tensor.strides = (int64_t[]){-1};
    assert_refused(tide_tensor_from_dlpack(&x, &managed), "negative");
    managed.dl_tensor = sound;
    managed.dl_tensor.dtype.code = kDLComplex;
    assert_refused(tide_tensor_from_dlpack(&x, &managed), "no dtype");
    managed.dl_tensor = sound;
    managed.dl_tensor.device.device_type = kDLMetal;
    assert_refused(tide_tensor_from_dlpack(&x, &managed), "no back end");
    assert_int_equal(l.releases, 4);
    assert_int_equal(tide_host_bytes_in_use(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_blob_is_shared_and_given_back_after_its_last_view),
        cmocka_unit_test(a_refused_blob_is_given_back_at_once),
        cmocka_unit_test(an_empty_blob_needs_no_address),
        cmocka_unit_test(an_allocator_is_asked_for_the_span_and_may_refuse),
        cmocka_unit_test(a_storage_bounds_its_tensors_and_handles_count_references),
        cmocka_unit_test(dlpack_describes_a_view_and_keeps_it_alive),
        cmocka_unit_test(dlpack_from_elsewhere_is_deleted_once_whatever_happens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

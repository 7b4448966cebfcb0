/* What Lua cannot try: readers and loaders in a process that forks while their threads work. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"
#include "tide/loader.h"

enum { RECORDS = 100, RECORD_BYTES = 21, BATCH = 10, PATIENCE_SECONDS = 60 };

static char folder[] = "/tmp/tide-loader-XXXXXX", path[sizeof folder + sizeof "/part-0"];
static const tide_parts parts = {folder, "part-", 1, 0};
static const tide_field id_field = {TIDE_FIELD_RAW, "id", .raw = {.name = "id", .dtype = TIDE_INT64}};

static int write_records(void **state)
{
    (void)state;
    tide_record_writer *writer;
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/part-0", folder);
    assert_ok(tide_record_writer_open(&writer, &parts));
    for (int64_t id = 0; id < RECORDS; id++) {
        tide_feature feature = {{"id", 2}, true, TIDE_INT64, 1, .numbers = &id};
        assert_ok(tide_record_writer_write(writer, &feature, 1));
    }
    assert_ok(tide_record_writer_commit(writer));
    tide_record_writer_close(writer);
    return 0;
}

static int remove_records(void **state)
{
    (void)state;
    return unlink(path) || rmdir(folder);
}

static bool counts_from(tide_tensor *ids, int64_t first)
{
    int64_t values[BATCH];
    bool is_right =
        tide_tensor_numel(ids) == BATCH && tide_tensor_to_host(values, ids, TIDE_INT64) == TIDE_OK;
    for (int i = 0; is_right && i < BATCH; i++)
        is_right = values[i] == first + i;
    return is_right;
}

typedef bool batch_check(void *source, int64_t first);

/* At each batch a child goes through the rest, and then the parent takes that one. */
static void check_with_forks(batch_check *gives_next, void *source)
{
    for (int64_t first = 0; first < RECORDS; first += BATCH) {
        pid_t child = fork();
        if (child == 0) {
            alarm(PATIENCE_SECONDS);
            while (first < RECORDS && gives_next(source, first))
                first += BATCH;
            _exit(first < RECORDS);
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
        assert_true(gives_next(source, first));
    }
}

static bool reader_gives(void *reader, int64_t first)
{
    tide_records batch = {0};
    tide_tensor *ids = NULL;
    bool is_right = tide_record_reader_next(&batch, reader) == TIDE_OK &&
                    tide_decode_raw(&ids, batch, &id_field.raw) == TIDE_OK && counts_from(ids, first);
    tide_tensor_release(ids);
    tide_records_release(&batch);
    return is_right;
}

static void a_reader_goes_on_in_both_processes(void **state)
{
    (void)state;
    tide_record_reader *reader;
    assert_ok(tide_record_reader_open(&reader, &parts, &(tide_reader_options){.batch_size = BATCH}));
    check_with_forks(reader_gives, reader);
    tide_record_reader_close(reader);
}

static bool request(tide_loader *loader, int64_t first)
{
    tide_sample samples[BATCH];
    for (int i = 0; i < BATCH; i++) {
        int64_t index = (first + i) % RECORDS;
        samples[i] = (tide_sample){path, index, index * RECORD_BYTES};
    }
    return tide_loader_request(loader, samples, BATCH, (tide_generator){0}) == TIDE_OK;
}

static bool loader_gives(void *loader, int64_t first)
{
    tide_results batch = {0};
    bool is_right = tide_loader_take(&batch, loader) == TIDE_OK && counts_from(batch.list.items[1], first);
    tide_results_release(&batch);
    return is_right && request(loader, first + BATCH);
}

static void a_loader_goes_on_in_both_processes(void **state)
{
    (void)state;
    tide_loader *loader;
    assert_ok(tide_loader_open(&loader, &id_field, 1, (tide_loader_options){.threads = 3}));
    assert_true(request(loader, 0));
    check_with_forks(loader_gives, loader);
    tide_loader_close(loader);
    assert_int_equal(tide_host_bytes_in_use(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reader_goes_on_in_both_processes),
        cmocka_unit_test(a_loader_goes_on_in_both_processes),
    };
    return cmocka_run_group_tests(tests, write_records, remove_records);
}

/* Images in tensors: files and batches. */
#include "tide/image_tensors.h"

#include <stdlib.h>

#include "backends/cpu/cpu.h"
#include "compile/compiler.h"
#include "data/record.h"
#include "dispatch/sparse.h"
#include "global/global.h"
#include "image/image.h"
#include "io/file.h"
#include "tide/files.h"

/* Accepts NULL, for a target that is yet to be made. */
static tide_status await(const tide_tensor *tensor)
{
    if (!tensor)
        return TIDE_OK;
    TIDE_TRY(tide_require_dense(tensor));
    return tide_storage_await(tensor->storage);
}

/* A copy in `pool` stands in for a tensor whose rows have gaps within them, or if `packs` between them. */
static tide_status view_image(tide_image *out, tide_tensor *tensor, tide_pool *pool, bool packs)
{
    TIDE_TRY(tide_require_local(tensor));
    TIDE_REQUIRE(tensor->shape.rank == 3 && tensor->device.type == TIDE_DEVICE_CPU,
                 "an image must be (H, W, C) and on the CPU, not %s", TIDE_SHOW(tensor));
    const int64_t *dims = tensor->shape.dims;
    tide_image image = {NULL, dims[0], dims[1], dims[2], .dtype = tensor->dtype};
    TIDE_TRY(tide_image_check(&image));
    TIDE_TRY(await(tensor));
    if (packs || tensor->strides[1] != image.channels || (tensor->strides[2] != 1 && image.channels > 1))
        TIDE_TRY(tide_cpu_require(&tensor, pool, tensor->dtype, TIDE_ROW_MAJOR));
    image.data = tide_tensor_data(tensor);
    image.pitch = image.height > 1 ? tensor->strides[0] : image.width * image.channels;
    *out = image;
    return TIDE_OK;
}

static tide_status decode_new(tide_tensor **out, tide_bytes encoded, const tide_image_decoder *decoder)
{
    tide_image_size size;
    TIDE_TRY(tide_image_probe(&size, encoded, decoder->decoding));
    tide_image_window window = decoder->random_crop
                                   ? tide_random_crop_draw(decoder->random_crop, size, decoder->key)
                                   : (tide_image_window){0, 0, size.height, size.width};
    size = (tide_image_size){window.height, window.width};
    int64_t channels = tide_color_channels(decoder->decoding.color_space);
    tide_tensor *tensor;
    TIDE_TRY(
        tide_tensor_empty(&tensor, TIDE_SHAPE(size.height, size.width, channels), decoder->dtype, TIDE_CPU));
    tide_image image = tide_image_at(tide_tensor_data(tensor), size, channels, decoder->dtype);
    tide_status status = tide_image_decode(&image, encoded, decoder->decoding, &window);
    if (status == TIDE_OK)
        *out = tensor;
    else
        tide_tensor_release(tensor);
    return status;
}

/* Files ------------------------------------------------------------------------------------- */

static tide_status load_in(tide_pool *pool, tide_tensor **out, const tide_input *input,
                           tide_image_decoding decoding)
{
    TIDE_EXPECT(input->size <= TIDE_MAX_RECORD_BYTES,
                "it has " TIDE_I64 " bytes, but the limit for an image is %d", input->size,
                TIDE_MAX_RECORD_BYTES);
    char *bytes = tide_pool_scratch(pool, input->size + 1, 1);
    if (!bytes)
        return TIDE_OUT_OF_MEMORY;
    TIDE_TRY(tide_input_read(bytes, input, 0, input->size));
    return decode_new(out, (tide_bytes){bytes, (size_t)input->size},
                      &(tide_image_decoder){decoding, .dtype = TIDE_UINT8});
}

tide_status tide_image_load(tide_tensor **out, const char *path, tide_image_decoding decoding)
{
    tide_input input;
    TIDE_TRY(tide_input_open(&input, path));
    tide_pool pool = {0};
    tide_status status = load_in(&pool, out, &input, decoding);
    tide_pool_release(&pool);
    tide_input_close(&input);
    return status == TIDE_OK ? status : TIDE_FAIL(status, "%s: %s", path, tide_error_message());
}

tide_status tide_image_save(tide_tensor *image, const char *path, tide_image_format format, int quality)
{
    tide_pool pool = {0};
    tide_image pixels;
    tide_bytes encoded = {0};
    tide_status status = view_image(&pixels, image, &pool, true);
    if (status == TIDE_OK)
        status = tide_image_encode(&encoded, &pixels, format, quality);
    if (status == TIDE_OK)
        status = tide_save_bytes(encoded.data, encoded.count, path);
    free((void *)encoded.data);
    tide_pool_release(&pool);
    return status;
}

/* Sharing a batch out ----------------------------------------------------------------------- */

typedef struct batch batch;
typedef tide_status image_task(const batch *job, size_t i, tide_pool *pool);

struct batch {
    image_task *task;
    tide_tensors targets, sources;
    const void *settings;
    const char *mirrors;
    atomic_size_t next;
    bool *is_done;
};

static tide_status run_task(const batch *job, size_t i)
{
    tide_pool pool = {0};
    tide_status status = job->task(job, i, &pool);
    tide_pool_release(&pool);
    return status;
}

/* Images differ in cost, so each worker takes the next one rather than a fixed range. */
static void take_images(void *context, int64_t begin, int64_t end, int worker)
{
    (void)begin, (void)end, (void)worker;
    batch *job = context;
    for (size_t i; (i = job->next++) < job->sources.count;)
        job->is_done[i] = run_task(job, i) == TIDE_OK;
}

/* A message belongs to the thread that failed, so the caller repeats what went wrong to get it. */
static tide_status run_batch(size_t *failed, batch *job)
{
    size_t count = job->sources.count;
    *failed = 0;
    for (size_t i = 0; i < count; i++)
        TIDE_TRY(await(job->sources.items[i]));
    for (size_t i = 0; i < count; i++)
        TIDE_TRY(await(job->targets.items[i]));
    job->is_done = tide_calloc(count, sizeof *job->is_done);
    if (!job->is_done)
        return TIDE_OUT_OF_MEMORY;
    int workers = tide_workers_for((int64_t)count, 1);
    tide_run_workers(workers, workers, take_images, job);
    tide_status status = TIDE_OK;
    for (size_t i = 0; i < count && status == TIDE_OK; i++) {
        *failed = i;
        status = job->is_done[i] ? TIDE_OK : run_task(job, i);
    }
    free(job->is_done);
    return status;
}

static tide_status blame_image(tide_status status, size_t i)
{
    return status == TIDE_OK ? status : TIDE_FAIL(status, "image %zu: %s", i + 1, tide_error_message());
}

/* Decoding ---------------------------------------------------------------------------------- */

static tide_status decode_task(const batch *job, size_t i, tide_pool *pool)
{
    tide_tensor *file = job->sources.items[i];
    TIDE_REQUIRE(file->shape.rank == 1 && file->dtype == TIDE_UINT8 && file->device.type == TIDE_DEVICE_CPU,
                 "a file's bytes must be a uint8 vector on the CPU, not %s", TIDE_SHOW(file));
    TIDE_TRY(tide_cpu_require(&file, pool, TIDE_UINT8, TIDE_ROW_MAJOR));
    tide_image_decoder decoder = *(const tide_image_decoder *)job->settings;
    decoder.key.stream += i;
    return decode_new(&job->targets.items[i], (tide_bytes){tide_tensor_data(file), (size_t)file->numel},
                      &decoder);
}

static tide_status decode_all(tide_results *out, size_t *failed, tide_tensors files,
                              const tide_image_decoder *decoder)
{
    tide_results images = {.list = {tide_calloc(files.count, sizeof(tide_tensor *)), files.count}};
    if (!images.list.items)
        return TIDE_OUT_OF_MEMORY;
    tide_status status = run_batch(failed, &(batch){decode_task, images.list, files, .settings = decoder});
    if (status == TIDE_OK)
        *out = images;
    else
        tide_results_release(&images);
    return status;
}

tide_status tide_images_decode(tide_results *out, tide_tensors files, const tide_image_decoder *decoder)
{
    if (decoder->random_crop)
        TIDE_TRY(tide_random_crop_check(decoder->random_crop));
    size_t failed = 0;
    tide_status status = decode_all(out, &failed, files, decoder);
    return blame_image(status, failed);
}

tide_status tide_decode_images(tide_results *out, tide_records records, const char *name,
                               const tide_image_decoder *decoder)
{
    if (decoder->random_crop)
        TIDE_TRY(tide_random_crop_check(decoder->random_crop));
    tide_results files;
    TIDE_TRY(tide_decode_bytes(&files, records, name));
    size_t failed = 0;
    tide_status status = decode_all(out, &failed, files.list, decoder);
    tide_results_release(&files);
    return status == TIDE_BAD_FILE ? tide_record_blame(status, records.items[failed]) : status;
}

/* Resizing and normalising ------------------------------------------------------------------ */

static tide_status fill_targets(batch *job)
{
    TIDE_REQUIRE(job->targets.count == job->sources.count, "there are %zu targets for %zu images",
                 job->targets.count, job->sources.count);
    for (size_t i = 0; i < job->targets.count; i++) {
        const tide_tensor *target = job->targets.items[i];
        TIDE_REQUIRE(target->device.type == TIDE_DEVICE_CPU && tide_tensor_is_row_major(target),
                     "target %zu is not contiguous on the CPU", i + 1);
    }
    size_t failed;
    tide_status status = run_batch(&failed, job);
    return blame_image(status, failed);
}

static tide_status resize_task(const batch *job, size_t i, tide_pool *pool)
{
    tide_image target, source;
    TIDE_TRY(view_image(&source, job->sources.items[i], pool, false));
    TIDE_TRY(view_image(&target, job->targets.items[i], pool, false));
    return tide_image_resize(&target, &source, *(const tide_resampling *)job->settings);
}

tide_status tide_images_resize(tide_tensors targets, tide_tensors sources, tide_resampling resampling)
{
    return fill_targets(&(batch){resize_task, targets, sources, .settings = &resampling});
}

static tide_status normalize_task(const batch *job, size_t i, tide_pool *pool)
{
    tide_image source;
    TIDE_TRY(view_image(&source, job->sources.items[i], pool, false));
    const tide_tensor *target = job->targets.items[i];
    TIDE_REQUIRE(target->dtype == TIDE_FLOAT32 && target->numel == job->sources.items[i]->numel,
                 "cannot write %s to %s", TIDE_SHOW(job->sources.items[i]), TIDE_SHOW(target));
    return tide_image_normalize(tide_tensor_data(target), &source, job->settings,
                                job->mirrors && job->mirrors[i]);
}

tide_status tide_images_normalize(tide_tensors targets, tide_tensors sources,
                                  const tide_normalization *normalization, const char *mirrors)
{
    return fill_targets(&(batch){normalize_task, targets, sources, normalization, .mirrors = mirrors});
}

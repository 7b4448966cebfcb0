#include "core/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/cuda.h"
#include "core/placement.h"

static const tide_backend *backends[TIDE_DEVICE_GLOBAL + 1];

void tide_backend_register(tide_device_type type, const tide_backend *backend)
{
    backends[type] = backend;
}

tide_status tide_backend_of(const tide_backend **out, tide_device device)
{
    TIDE_REQUIRE((size_t)device.type < TIDE_COUNT_OF(backends), "unknown device type %d", (int)device.type);
    if (device.type == TIDE_DEVICE_CUDA) {
        const tide_cuda_module *cuda;
        TIDE_TRY(tide_cuda_load(&cuda, device.index));
        *out = &cuda->backend;
        return TIDE_OK;
    }
    if (!backends[device.type])
        return TIDE_FAIL(TIDE_UNSUPPORTED, "%s is not available: this build has no back end for it",
                         tide_device_name(device).text);
    *out = backends[device.type];
    return TIDE_OK;
}

tide_status tide_device_parse(tide_device *out, const char *name)
{
    if (strcmp(name, "cpu") == 0 || strcmp(name, "cuda") == 0) {
        *out = tide_own_device(strcmp(name, "cpu") == 0 ? TIDE_DEVICE_CPU : TIDE_DEVICE_CUDA);
        return TIDE_OK;
    }
    if (tide_placement_named(name)) {
        *out = tide_placement_named(name)->device;
        return TIDE_OK;
    }
    const char *number = strncmp(name, "cuda:", strlen("cuda:")) == 0 ? name + strlen("cuda:") : "";
    size_t digits = strspn(number, "0123456789");
    TIDE_REQUIRE(digits >= 1 && digits <= 3 && number[digits] == '\0',
                 "unknown device \"%s\"\n  devices are named \"cpu\", \"cuda\" or \"cuda:0\"", name);
    *out = (tide_device){TIDE_DEVICE_CUDA, (int)strtol(number, NULL, 10)};
    return TIDE_OK;
}

tide_text tide_device_name(tide_device device)
{
    if (tide_placement_of(device))
        return tide_placement_of(device)->name;
    tide_text name = {"cpu"};
    if (device.type == TIDE_DEVICE_CUDA)
        snprintf(name.text, sizeof name.text, "cuda:%d", device.index);
    return name;
}

tide_status tide_get_memory_stats(tide_memory_stats *out, tide_device device)
{
    const tide_backend *backend;
    TIDE_TRY(tide_backend_of(&backend, device));
    *out = backend->memory_stats(device.index);
    return TIDE_OK;
}

tide_status tide_reset_peak_memory(tide_device device)
{
    const tide_backend *backend;
    TIDE_TRY(tide_backend_of(&backend, device));
    backend->reset_peak(device.index);
    return TIDE_OK;
}

tide_status tide_empty_cache(tide_device device)
{
    const tide_backend *backend;
    TIDE_TRY(tide_backend_of(&backend, device));
    backend->empty_cache(device.index);
    return TIDE_OK;
}

tide_status tide_set_memory_limit(tide_device device, size_t bytes)
{
    const tide_backend *backend;
    TIDE_TRY(tide_backend_of(&backend, device));
    backend->set_limit(bytes, device.index);
    return TIDE_OK;
}

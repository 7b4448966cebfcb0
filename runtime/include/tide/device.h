/* Devices, their memory, and how the CPU is used. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "tide/status.h"

TIDE_BEGIN_API

typedef enum tide_device_type {
    TIDE_DEVICE_CPU,
    TIDE_DEVICE_CUDA,
    TIDE_DEVICE_GLOBAL, /* a placement: see tide/global.h */
} tide_device_type;

typedef struct tide_device {
    tide_device_type type;
    int index;
} tide_device;

#define TIDE_CPU ((tide_device){TIDE_DEVICE_CPU, 0})

/* A short string returned by value, so that `tide_device_name(d).text` needs no buffer. */
typedef struct tide_text {
    char text[280];
} tide_text;

/* Reads "cpu", "cuda" or "cuda:1", whether or not this machine has the device, or the name of a placement
 * that has been made. */
tide_status tide_device_parse(tide_device *out, const char *name);
tide_text tide_device_name(tide_device device);

/* In bytes, for the whole process. */
typedef struct tide_memory_stats {
    size_t allocated; /* in use by tensors and running kernels */
    size_t peak;      /* the most that `allocated` has been */
    size_t reserved;  /* `allocated` plus freed blocks kept for reuse */
    size_t capacity;  /* `allocated` never passes this */
} tide_memory_stats;

tide_status tide_get_memory_stats(tide_memory_stats *out, tide_device device);
/* The CPU's `allocated` and what callers have handed over with a deleter, cheaply enough to ask before every
 * op. */
size_t tide_host_bytes_in_use(void);
/* Likewise, `allocated` over all GPUs. */
size_t tide_gpu_bytes_in_use(void);
tide_status tide_reset_peak_memory(tide_device device);
/* Returns the freed blocks to the system. */
tide_status tide_empty_cache(tide_device device);
/* Sets `capacity`, to no more than the device has: SIZE_MAX lifts the limit. What is in use already stays. */
tide_status tide_set_memory_limit(tide_device device, size_t bytes);

enum { TIDE_MAX_THREADS = 256 };

int tide_get_num_threads(void);
tide_status tide_set_num_threads(int count);
/* The most threads that an op or a data loader uses, whatever else has been asked for. */
int tide_get_thread_limit(void);
tide_status tide_set_thread_limit(int count);

/* The instruction sets that CPU kernels are built for. The best that runs is chosen at load. */
typedef enum tide_isa { TIDE_ISA_BASELINE, TIDE_ISA_AVX2, TIDE_ISA_AVX512 } tide_isa;

enum { TIDE_ISA_COUNT = TIDE_ISA_AVX512 + 1 };

const char *tide_isa_name(tide_isa isa);
bool tide_isa_is_available(tide_isa isa);
tide_isa tide_get_isa(void);
tide_status tide_set_isa(tide_isa isa);

typedef struct tide_library_report {
    const char *name;
    bool is_loaded;
    const char *outcome; /* its path, or why it could not be loaded */
} tide_library_report;

/* Loads now one of the libraries that tide loads on first use. False means that `index`, from 0, is past the
 * last. */
bool tide_load_library(tide_library_report *out, int index);

TIDE_END_API

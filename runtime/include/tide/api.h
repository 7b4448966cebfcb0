/* Brackets that give a public header's declarations C linkage and export them from libtide. */
#pragma once

#ifdef __cplusplus
#define TIDE_BEGIN_API \
    _Pragma("GCC visibility push(default)") \
    extern "C" {
#define TIDE_END_API \
    } \
    _Pragma("GCC visibility pop")
#else
#define TIDE_BEGIN_API _Pragma("GCC visibility push(default)")
#define TIDE_END_API _Pragma("GCC visibility pop")
#endif

#define TIDE_VERSION "0.1.0"

/* Brackets that give declarations C linkage and export them from libtide. Outside these public headers they
 * mark what tide's own optional libraries call, which may change in any release. */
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

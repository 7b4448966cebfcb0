/* Preprocessor loops over up to 16 arguments. */
#pragma once

#define TIDE_JOIN(a, b) TIDE_JOIN_EXPANDED(a, b)
#define TIDE_JOIN_EXPANDED(a, b) a##b

/* TIDE_SPREAD (a, b) is a, b. */
#define TIDE_SPREAD(...) __VA_ARGS__

#define TIDE_ARITY(...) \
    TIDE_SEVENTEENTH(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define TIDE_SEVENTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, ...) q

/* TIDE_MAP(f, a, b) is f(a), f(b). */
#define TIDE_MAP(f, ...) TIDE_JOIN(TIDE_MAP_, TIDE_ARITY(__VA_ARGS__))(f, __VA_ARGS__)
#define TIDE_MAP_1(f, x) f(x)
#define TIDE_MAP_2(f, x, ...) f(x), TIDE_MAP_1(f, __VA_ARGS__)
#define TIDE_MAP_3(f, x, ...) f(x), TIDE_MAP_2(f, __VA_ARGS__)
#define TIDE_MAP_4(f, x, ...) f(x), TIDE_MAP_3(f, __VA_ARGS__)
#define TIDE_MAP_5(f, x, ...) f(x), TIDE_MAP_4(f, __VA_ARGS__)
#define TIDE_MAP_6(f, x, ...) f(x), TIDE_MAP_5(f, __VA_ARGS__)
#define TIDE_MAP_7(f, x, ...) f(x), TIDE_MAP_6(f, __VA_ARGS__)
#define TIDE_MAP_8(f, x, ...) f(x), TIDE_MAP_7(f, __VA_ARGS__)
#define TIDE_MAP_9(f, x, ...) f(x), TIDE_MAP_8(f, __VA_ARGS__)
#define TIDE_MAP_10(f, x, ...) f(x), TIDE_MAP_9(f, __VA_ARGS__)
#define TIDE_MAP_11(f, x, ...) f(x), TIDE_MAP_10(f, __VA_ARGS__)
#define TIDE_MAP_12(f, x, ...) f(x), TIDE_MAP_11(f, __VA_ARGS__)
#define TIDE_MAP_13(f, x, ...) f(x), TIDE_MAP_12(f, __VA_ARGS__)
#define TIDE_MAP_14(f, x, ...) f(x), TIDE_MAP_13(f, __VA_ARGS__)
#define TIDE_MAP_15(f, x, ...) f(x), TIDE_MAP_14(f, __VA_ARGS__)
#define TIDE_MAP_16(f, x, ...) f(x), TIDE_MAP_15(f, __VA_ARGS__)

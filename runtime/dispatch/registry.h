/* When and how the registry is built. */
#pragma once

enum {
    TIDE_MAX_OPS = 1024,
    /* Constructor priorities: a back end needs each op's index. */
    TIDE_LOAD_REGISTRY = 101,
    TIDE_LOAD_BACKEND = 102,
};

#include "tide/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Fixed, so that running out of memory can be reported. */
static _Thread_local char message[2048];

const char *tide_error_message(void)
{
    return message;
}

void tide_set_error(const char *format, ...)
{
    char next[sizeof message];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(next, sizeof next, format, args);
    va_end(args);
    if (length >= (int)sizeof next)
        memcpy(next + sizeof next - sizeof "...", "...", sizeof "...");
    memcpy(message, next, strlen(next) + 1);
}

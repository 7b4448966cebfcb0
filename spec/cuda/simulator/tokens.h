/* PTX as a sequence of tokens. */
#pragma once

#include "driver.h"

#include <setjmp.h>

typedef struct {
    const char *rest;
    char token[2048]; /* the next one; empty at the end */
    int line;
    jmp_buf failed;
} scanner;

/* Reports, and jumps to `failed`. */
_Noreturn void refuse(scanner *s, int line, const char *problem, const char *subject);

void next_token(scanner *s);
void skip_line(scanner *s);
bool looking_at(const scanner *s, const char *token);
bool take(scanner *s, const char *token); /* if it is next */
void expect(scanner *s, const char *token);

bool looking_at_number(const scanner *s);
/* The bits of a literal, with its sign. Decimal fractions become floats of the width given. */
uint64_t take_number(scanner *s, int float_bits);

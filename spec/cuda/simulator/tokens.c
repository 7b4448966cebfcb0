#include "tokens.h"

#include <ctype.h>

void refuse(scanner *s, int line, const char *problem, const char *subject)
{
    report("PTX line %d: %s '%s'", line, problem, subject);
    longjmp(s->failed, 1);
}

static void skip_blanks(scanner *s)
{
    for (;;) {
        const char *end = s->rest + strspn(s->rest, " \t\r\n");
        if (end[0] == '/' && end[1] == '/')
            end += strcspn(end, "\n");
        else if (end[0] == '/' && end[1] == '*' && strstr(end, "*/"))
            end = strstr(end, "*/") + 2;
        if (end == s->rest)
            return;
        for (; s->rest < end; s->rest++)
            s->line += *s->rest == '\n';
    }
}

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%';
}

/* A mnemonic keeps its dots, but each directive of ".reg.b32" is a token. */
static const char *end_of_token(const char *start)
{
    if (*start != '.' && !is_word_character(*start))
        return start + (*start != '\0');
    for (const char *end = start + 1;; end++) {
        if (end[0] == ':' && end[1] == ':')
            end++;
        else if (!is_word_character(*end) && (*end != '.' || *start == '.'))
            return end;
    }
}

void next_token(scanner *s)
{
    skip_blanks(s);
    size_t length = end_of_token(s->rest) - s->rest;
    if (length >= sizeof s->token)
        refuse(s, s->line, "a name is too long after", s->token);
    memcpy(s->token, s->rest, length);
    s->token[length] = '\0';
    s->rest += length;
}

void skip_line(scanner *s)
{
    s->rest += strcspn(s->rest, "\n");
    next_token(s);
}

bool looking_at(const scanner *s, const char *token)
{
    return s->token[0] == token[0] && strcmp(s->token, token) == 0;
}

bool take(scanner *s, const char *token)
{
    bool found = looking_at(s, token);
    if (found)
        next_token(s);
    return found;
}

void expect(scanner *s, const char *token)
{
    if (!take(s, token))
        refuse(s, s->line, "unexpected", s->token);
}

bool looking_at_number(const scanner *s)
{
    return isdigit((unsigned char)s->token[0]) || s->token[0] == '-';
}

uint64_t take_number(scanner *s, int float_bits)
{
    bool negative = take(s, "-");
    if (!looking_at_number(s))
        refuse(s, s->line, "expected a number, not", s->token);
    uint64_t bits = 0;
    if (s->token[0] == '0' && s->token[1] && strchr("fFdD", s->token[1])) {
        int width = tolower(s->token[1]) == 'f' ? 32 : 64;
        bits = strtoull(s->token + 2, NULL, 16) ^ (uint64_t)negative << (width - 1);
    } else if (strchr(s->token, '.')) {
        double wide = strtod(s->token, NULL) * (negative ? -1 : 1);
        float narrow = (float)wide;
        memcpy(&bits, float_bits == 64 ? (void *)&wide : &narrow, float_bits == 64 ? 8 : 4);
    } else {
        bits = strtoull(s->token, NULL, 0) * (negative ? -1 : 1);
    }
    next_token(s);
    return bits;
}

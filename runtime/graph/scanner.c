#include "graph/scanner.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

tide_status tide_ir_scanner_open(tide_ir_scanner *s, const char *text, size_t length)
{
    *s = (tide_ir_scanner){.start = text, .end = text + length, .at = text, .token = text};
    return tide_graph_new(&s->words);
}

tide_status tide_ir_scanner_close(tide_ir_scanner *s, tide_status status)
{
    tide_graph_release(s->words);
    if (status == TIDE_OK)
        return TIDE_OK;
    size_t line = 1, column = 1;
    for (const char *c = s->start; c < s->token; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + 1;
    }
    return TIDE_FAIL(status, "line %zu, column %zu: %s", line, column, tide_error_message());
}

char tide_ir_peek(tide_ir_scanner *s)
{
    for (s->at += strspn(s->at, " \t\r\n"); *s->at == '#'; s->at += strspn(s->at, " \t\r\n"))
        s->at += strcspn(s->at, "\n");
    s->token = s->at;
    return *s->at;
}

bool tide_ir_accept(tide_ir_scanner *s, const char *token)
{
    size_t length = strlen(token);
    if (tide_ir_peek(s) != *token || strncmp(s->at, token, length) != 0)
        return false;
    if (tide_ir_is_identifier(token, false) &&
        (tide_ir_identifier_length(s->at, false) > length || strncmp(s->at + length, "::", 2) == 0))
        return false;
    s->at += length;
    return true;
}

tide_text tide_ir_describe_next(tide_ir_scanner *s)
{
    if (!tide_ir_peek(s))
        return s->at == s->end ? (tide_text){"the end of the text"} : (tide_text){"a zero byte"};
    tide_text out;
    int length = (int)tide_min(tide_max((int64_t)tide_ir_word_length(s->at), 1), 40);
    snprintf(out.text, sizeof out.text, "\"%.*s\"", length, s->at);
    return out;
}

tide_status tide_ir_expect(tide_ir_scanner *s, const char *token)
{
    if (tide_ir_accept(s, token))
        return TIDE_OK;
    tide_text quoted = {"\""};
    stpcpy(stpcpy(quoted.text + 1, token), "\"");
    return tide_ir_unexpected(s, quoted.text);
}

tide_status tide_ir_scan_separator(bool *more, tide_ir_scanner *s, size_t items_so_far, const char *closer)
{
    *more = items_so_far == 0 ? !tide_ir_accept(s, closer) : tide_ir_accept(s, ",");
    return *more || items_so_far == 0 ? TIDE_OK : tide_ir_expect(s, closer);
}

/* Names and strings ---------------------------------------------------------------------------- */

/* Takes over `text`. */
static tide_status keep(const char **out, tide_ir_scanner *s, char *text)
{
    tide_status status = tide_ir_intern_text(out, s->words, text);
    free(text);
    return status;
}

tide_status tide_ir_scan_span(const char **out, tide_ir_scanner *s, size_t length, const char *what)
{
    if (length == 0)
        return tide_ir_unexpected(s, what);
    char *text = tide_calloc(length + 1, 1);
    if (!text)
        return TIDE_OUT_OF_MEMORY;
    s->at += length;
    return keep(out, s, memcpy(text, s->at - length, length));
}

tide_status tide_ir_scan_identifier(const char **out, tide_ir_scanner *s, const char *what)
{
    tide_ir_peek(s);
    return tide_ir_scan_span(out, s, tide_ir_identifier_length(s->at, false), what);
}

static tide_status read_escape(char *out, tide_ir_scanner *s)
{
    s->token = s->at - 1;
    char letter = *s->at++;
    if (letter == 'x' && strspn(s->at, "0123456789abcdefABCDEF") >= 2) {
        *out = (char)strtol((char[]){s->at[0], s->at[1], '\0'}, NULL, 16);
        s->at += 2;
        return TIDE_OK;
    }
    TIDE_REQUIRE(strchr("nt\"\\", letter), "a string's escapes are \\n, \\t, \\\", \\\\ and \\xHH");
    *out = letter == 'n' ? '\n' : letter == 't' ? '\t' : letter;
    return TIDE_OK;
}

tide_status tide_ir_scan_string(tide_ir_string *out, tide_ir_scanner *s)
{
    TIDE_TRY(tide_ir_expect(s, "\""));
    const char *close = s->at;
    for (; *close != '"'; close += 1 + (close[0] == '\\' && close[1]))
        TIDE_REQUIRE(*close && *close != '\n', "the string does not end on its line");
    char *bytes = tide_calloc((size_t)(close - s->at) + 1, 1);
    tide_status status = bytes ? TIDE_OK : TIDE_OUT_OF_MEMORY;
    size_t length = 0;
    for (; status == TIDE_OK && s->at < close; length++)
        if ((bytes[length] = *s->at++) == '\\')
            status = read_escape(&bytes[length], s);
    if (status != TIDE_OK) {
        free(bytes);
        return status;
    }
    s->at++;
    *out = (tide_ir_string){bytes, length};
    return TIDE_OK;
}

tide_status tide_ir_scan_word(const char **out, tide_ir_scanner *s)
{
    if (tide_ir_peek(s) != '"')
        return tide_ir_scan_span(out, s, tide_ir_word_length(s->at), "a word or a string");
    tide_ir_string string;
    TIDE_TRY(tide_ir_scan_string(&string, s));
    bool is_whole = strlen(string.bytes) == string.length;
    TIDE_TRY(keep(out, s, (char *)string.bytes));
    TIDE_REQUIRE(is_whole, "only an attribute can hold a zero byte");
    return TIDE_OK;
}

/* Numbers -------------------------------------------------------------------------------------- */

tide_status tide_ir_scan_number(tide_value *out, tide_ir_scanner *s)
{
    bool is_true = tide_ir_accept(s, "true");
    if (is_true || tide_ir_accept(s, "false")) {
        *out = (tide_value){TIDE_VALUE_INT, .integer = is_true};
        return TIDE_OK;
    }
    char *real_end, *integer_end;
    double real = strtod(s->at, &real_end);
    if (real_end == s->at)
        return tide_ir_unexpected(s, "a number");
    errno = 0;
    int64_t integer = strtoll(s->at, &integer_end, 10);
    bool is_integer = integer_end == real_end && !(integer == 0 && *s->at == '-');
    TIDE_REQUIRE(!is_integer || errno == 0, "the integer does not fit in 64 bits");
    *out = is_integer ? (tide_value){TIDE_VALUE_INT, .integer = integer}
                      : (tide_value){TIDE_VALUE_FLOAT, .real = real};
    s->at = real_end;
    return TIDE_OK;
}

tide_status tide_ir_scan_count(int64_t *out, tide_ir_scanner *s)
{
    tide_value number;
    TIDE_TRY(tide_ir_scan_number(&number, s));
    TIDE_REQUIRE(number.kind == TIDE_VALUE_INT && number.integer >= 0, "expected a whole number from 0");
    *out = number.integer;
    return TIDE_OK;
}

/* tide_graph_parse, and what can be done with its result. */
#include "graphs.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

typedef struct span {
    const char *start;
    size_t length;
} span;

/* The first `mark` from a random place on, and what follows it up to one of `ends`. */
static span pick(const char *text, const char *mark, const char *ends, unsigned *seed)
{
    const char *start = strstr(text + (size_t)rand_r(seed) % (strlen(text) + 1), mark);
    start = start ? start : strstr(text, mark);
    return start ? (span){start, strlen(mark) + strcspn(start + strlen(mark), ends)} : (span){text, 0};
}

/* Few changes of bytes leave a text that parses, so most of these swap a line, a value or an op instead. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    static const char *const parts[][2] = {
        {"\n", "\n"}, {"%", " ,)"}, {"(%", ")"}, {"prim::", "(["}, {"tide::", "(["}};
    size_t count = sizeof parts / sizeof *parts, choice = (size_t)rand_r(&seed) % (count + 2);
    if (choice >= count)
        return LLVMFuzzerMutate(data, size, max_size);
    char *text = strndup((const char *)data, size), kind[64], *changed;
    require(text);
    span old = pick(text, parts[choice][0], parts[choice][1], &seed);
    span fresh = pick(text, parts[choice][0], parts[choice][1], &seed);
    if (choice == 0 && rand_r(&seed) % 2) {
        fresh.length = 0;
    } else if (choice == count - 1) {
        const tide_schema *schema = tide_op_schema(tide_op_at((size_t)rand_r(&seed) % tide_op_count()));
        fresh = (span){kind, (size_t)snprintf(kind, sizeof kind, "tide::%s%s", schema->name,
                                              schema->has_in_place && rand_r(&seed) % 2 ? "_" : "")};
    }
    int length = asprintf(&changed, "%.*s%.*s%s", (int)(old.start - text), text, (int)fresh.length,
                          fresh.start, old.start + old.length);
    require(length >= 0);
    size = (size_t)length < max_size ? (size_t)length : max_size;
    memcpy(data, changed, size);
    free(changed);
    free(text);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = calloc(size + 1, 1);
    tide_graph *graph;
    require(text);
    if (tide_graph_parse(&graph, memcpy(text, data, size), size) == TIDE_OK)
        exercise(graph);
    free(text);
    require(tide_host_bytes_in_use() == 0);
    return 0;
}

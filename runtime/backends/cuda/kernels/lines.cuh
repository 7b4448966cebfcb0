/* Kernels that run along lines of elements: finding extremes and non-zero elements, and running totals.
 *
 * A team of neighbouring threads reads a line, or one thread if it is the lines that are neighbours. Lines
 * too few to fill the device are cut into parts, and take two launches: the first leaves a summary of each
 * part. */
#pragma once

#include "backends/cuda/kernels/items.cuh"
#include "backends/cuda/kernels/walk.cuh"

enum { TIDE_CUDA_SCAN_STRETCH = 4 };

typedef struct tide_cuda_teams {
    tide_cuda_divisor lines;
    int64_t length, parts, part_length;
    int lane_bits; /* a team has 2^lane_bits threads, at most a warp */
    bool summarises;
    void *summaries; /* by part, and then by line */
} tide_cuda_teams;

typedef struct tide_cuda_extremes {
    int64_t *out;
    const void *in;
    int64_t step;
    bool largest;
    tide_cuda_teams teams;
    tide_cuda_walk lines; /* the input and the result */
} tide_cuda_extremes;

typedef struct tide_cuda_listing {
    int64_t *out;
    const bool *flags;
    tide_cuda_teams teams;
    int rank;
    tide_cuda_divisor sizes[TIDE_CUDA_WALK_DIMS];
} tide_cuda_listing;

/* Of arrays that are [outer, length, inner]. */
typedef struct tide_cuda_scan {
    void *out;
    const void *in, *links;
    bool is_reversed;
    tide_cuda_divisor inner;
    tide_cuda_teams teams;
} tide_cuda_scan;

#ifdef __CUDACC__

#include "backends/cuda/kernels/block.cuh"
#include "core/scalar_math.h"

struct team {
    int64_t line, part, first, end;
    int lane, lanes;
    unsigned members;

    /* The `value` of another of its lanes. T is any whole number of words. */
    template <class T> T from_lane(T value, int other) const
    {
        uint32_t words[sizeof(T) / 4];
        memcpy(words, &value, sizeof value);
#pragma unroll
        for (uint32_t &word : words)
            word = __shfl_sync(members, word, other, lanes);
        memcpy(&value, words, sizeof value);
        return value;
    }

    template <class T, class Join> T reduce(T value, Join join) const
    {
        for (int flip = lanes / 2; flip > 0; flip /= 2)
            value = join(value, from_lane(value, lane ^ flip));
        return value;
    }

    template <class T> T &summary(const tide_cuda_teams &teams, int64_t of_part) const
    {
        return ((T *)teams.summaries)[of_part * teams.lines.value + line];
    }
};

template <class Work> inline void each_team(const tide_cuda_teams &teams, Work work)
{
    int lanes = 1 << teams.lane_bits, lane = threadIdx.x % lanes;
    unsigned members = WHOLE_WARP >> (WARP - lanes) << (threadIdx.x % WARP - lane);
    EACH_INDEX (int64_t, i, teams.lines.value * teams.parts * lanes) {
        int64_t number = i >> teams.lane_bits, part = divide(number, teams.lines);
        int64_t first = part * teams.part_length, end = min(first + teams.part_length, teams.length);
        work(team{number - part * teams.lines.value, part, first, end, lane, lanes, members});
    }
}

/* Extremes ------------------------------------------------------------------------------------- */

/* The answer is the first of the items, when NaN has the smallest key. Lines are `summaries` if there are any
 * and this launch does not make them. */
template <class T, class Word> __global__ void find_extremes(ARGUMENTS tide_cuda_extremes a)
{
    each_team(a.teams, [&](const team &t) {
        auto [start, result] = locate<2>(a.lines, t.line).of;
        auto first_of = [](item<Word> x, item<Word> y) { return y < x ? y : x; };
        item<Word> best = {item<Word>::LAST, item<Word>::LAST};
        if (a.teams.summaries && !a.teams.summarises) {
            for (int64_t i = t.first + t.lane; i < t.end; i += t.lanes)
                best = first_of(best, t.summary<item<Word>>(a.teams, i));
        } else {
#pragma unroll 4
            for (int64_t i = t.first + t.lane; i < t.end; i += t.lanes) {
                Word key = key_of<Word>(((const T *)a.in)[start + i * a.step]);
                best = first_of(best, {(Word)i, a.largest ? ~key : key + is_real<T>});
            }
        }
        best = t.reduce(best, first_of);
        if (t.lane == 0 && a.teams.summarises)
            t.summary<item<Word>>(a.teams, t.part) = best;
        else if (t.lane == 0)
            a.out[result] = (int64_t)best.number + TIDE_CUDA_FIRST_POSITION;
    });
}

/* Non-zero elements ---------------------------------------------------------------------------- */

/* There is one line. A part's summary is how many of its flags are set. */
__global__ void list_flagged(ARGUMENTS tide_cuda_listing a)
{
    each_team(a.teams, [&](const team &t) {
        int64_t count = 0;
        if (a.teams.summarises) {
#pragma unroll 8
            for (int64_t i = t.first + t.lane; i < t.end; i += t.lanes)
                count += a.flags[i];
            count = t.reduce(count, plus());
            if (t.lane == 0)
                t.summary<int64_t>(a.teams, t.part) = count;
            return;
        }
        for (int64_t part = t.lane; part < t.part; part += t.lanes)
            count += t.summary<int64_t>(a.teams, part);
        count = t.reduce(count, plus());
        for (int64_t first = t.first; first < t.end; first += t.lanes) {
            int64_t rest = first + t.lane;
            bool is_set = rest < t.end && a.flags[rest];
            unsigned set = __ballot_sync(t.members, is_set) & t.members;
            int64_t *row = a.out + (count + __popc(set & ((1u << threadIdx.x % WARP) - 1))) * a.rank;
            for (int dim = a.rank - 1; is_set && dim >= 0; dim--) {
                int64_t outer = divide(rest, a.sizes[dim]);
                row[dim] = rest - outer * a.sizes[dim].value + TIDE_CUDA_FIRST_POSITION;
                rest = outer;
            }
            count += __popc(set);
        }
    });
}

/* Running totals ------------------------------------------------------------------------------- */

/* A kind of scan is a total that can be joined with a later one. */
#define SCAN_KIND(name, expression) \
    template <class T> struct name { \
        T value; \
        name then(name later) const \
        { \
            T x = value, y = later.value; \
            return {expression}; \
        } \
    }

SCAN_KIND(running_sum, x + y);
SCAN_KIND(running_prod, (x * y));
SCAN_KIND(running_max, s_max(x, y));
SCAN_KIND(running_min, s_min(x, y));
SCAN_KIND(running_logsumexp, s_logaddexp(x, y));

/* A stretch of a line multiplies the sum that enters it by `link`, and adds `value`. */
template <class T> struct linked_sum {
    T value, link;

    linked_sum then(linked_sum later) const
    {
        return {later.value + value * later.link, link * later.link};
    }
};

/* Everything before the place that a team has reached. */
template <class Total> struct carry {
    Total total;
    bool is_any;

    Total then(Total later) const
    {
        return is_any ? total.then(later) : later;
    }

    /* Goes on through `term(i)` for i in [first, end), calling `keep(i, total)`. A thread totals a stretch of
     * neighbours alone, which makes shuffles rare and keeps several loads in flight. */
    template <class Term, class Keep>
    void pass(const team &t, int64_t first, int64_t end, Term term, Keep keep)
    {
        constexpr int stretch = TIDE_CUDA_SCAN_STRETCH;
        for (; first < end; first += t.lanes * stretch) {
            int64_t own = first + t.lane * stretch;
            Total totals[stretch];
#pragma unroll
            for (int k = 0; k < stretch; k++)
                totals[k] = term(min(own + k, end - 1));
#pragma unroll
            for (int k = 1; k < stretch; k++)
                totals[k] = own + k < end ? totals[k - 1].then(totals[k]) : totals[k - 1];

            Total so_far = totals[stretch - 1];
            for (int distance = 1; distance < t.lanes; distance *= 2) {
                Total earlier = t.from_lane(so_far, max(t.lane - distance, 0));
                so_far = t.lane >= distance ? earlier.then(so_far) : so_far;
            }
            carry before = *this;
            so_far = then(so_far);
            if (t.lanes > 1) {
                Total earlier = t.from_lane(so_far, max(t.lane - 1, 0));
                before = t.lane > 0 ? carry{earlier, true} : before;
                so_far = t.from_lane(so_far, min((end - 1 - first) / stretch, t.lanes - 1L));
            }
            *this = {so_far, true};
#pragma unroll
            for (int k = 0; k < stretch; k++)
                if (own + k < end)
                    keep(own + k, before.then(totals[k]));
        }
    }
};

/* Floats total in double, as on the CPU. The link between two elements is stored with the later one. */
template <class T, template <class> class Kind> __global__ void scan(ARGUMENTS tide_cuda_scan a)
{
    typedef choose<is_real<T>, double, int64_t> Number;
    typedef Kind<Number> Total;
    each_team(a.teams, [&](const team &t) {
        int64_t inner = a.inner.value, outer = divide(t.line, a.inner), last = a.teams.length - 1;
        int64_t start = t.line + (outer + a.is_reversed) * last * inner,
                step = a.is_reversed ? -inner : inner;
        carry<Total> sum = {};
        if (!a.teams.summarises)
            sum.pass(
                t, 0, t.part, [&](int64_t part) { return t.summary<Total>(a.teams, part); },
                [](int64_t, Total) {});
        auto term = [&](int64_t i) {
            Total own = {convert<Number>(((const T *)a.in)[start + i * step])};
            if constexpr (is_same<Total, linked_sum<Number>>)
                own.link =
                    i > 0 ? convert<Number>(((const T *)a.links)[start + (i - a.is_reversed) * step]) : 1;
            return own;
        };
        sum.pass(t, t.first, t.end, term, [&](int64_t i, Total total) {
            if (!a.teams.summarises)
                ((T *)a.out)[start + i * step] = convert<T>(total.value);
        });
        if (a.teams.summarises && t.lane == 0)
            t.summary<Total>(a.teams, t.part) = sum.total;
    });
}

#endif

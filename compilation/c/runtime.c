/* Runs a program's table of steps, multiplies matrices, and shares large steps among threads.
 *
 * The products are ours because the BLAS in torch's wheel is slow on processors that are not Intel's, and because its
 * threads all have to meet after each product, so that one which has lost its core to an actor holds up the rest. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#if defined(__AMX_BF16__) && defined(__AVX512BF16__) && defined(__linux__)
#define TILES
#include <sys/syscall.h>
#endif
#ifdef __AVX512BF16__
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define LESSER(a, b) ((a) < (b) ? (a) : (b))

/* ---- Products, in the manner of Goto and van de Geijn (2008) ---- */

#if defined(__AVX512F__)
enum { LANES = 16, VECTORS = 4 };
#elif defined(__AVX__)
enum { LANES = 8, VECTORS = 2 };
#elif defined(__aarch64__)
enum { LANES = 4, VECTORS = 4 };
#else
enum { LANES = 4, VECTORS = 2 };
#endif
/* ROWS x VECTORS sums stay in registers, while a panel of the right factor, DEPTH x WIDTH, stays in the cache. */
enum { ROWS = 6, WIDTH = LANES * VECTORS, DEPTH = 256, TASK_ROWS = 128, TASK_COLUMNS = 64 };

/* An element of a factor is a word: one float, or a pair of bfloat16. */
typedef uint32_t Word;
typedef Word Words __attribute__((vector_size(4 * LANES), aligned(4)));
typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4)));

typedef struct {
    float *target;
    const Word *left, *right;
    int64_t rows, columns, depth, left_batch, left_row, left_step, right_batch, right_step, right_column, pairs;
} Product;

INLINE Floats add_product(Floats sum, Words a, Words b, int pairs) {
    if (!pairs) return sum + (Floats)a * (Floats)b;
#ifdef __AVX512BF16__
    return (Floats)_mm512_dpbf16_ps((__m512)sum, (__m512bh)a, (__m512bh)b);
#else
    return sum + (Floats)(a << 16) * (Floats)(b << 16) + (Floats)(a & 0xffff0000) * (Floats)(b & 0xffff0000);
#endif
}

/* To interleave the two halves of a square, once for each halving of LANES, is to transpose it. */
INLINE void transpose(Word *target, const Word *source, long stride) {
    Word square[2][LANES * LANES] __attribute__((aligned(64)));
    int now = 0;
    UNROLLED for (int row = 0; row < LANES; row++) ((Words *)square[0])[row] = *(Words *)(source + row * stride);
    UNROLLED for (int size = 1; size < LANES; size *= 2, now ^= 1) {
#pragma omp simd
        for (int at = 0; at < LANES * LANES / 2; at++) {
            square[now ^ 1][2 * at] = square[now][at];
            square[now ^ 1][2 * at + 1] = square[now][at + LANES * LANES / 2];
        }
    }
    UNROLLED for (int row = 0; row < LANES; row++) *(Words *)(target + row * WIDTH) = ((Words *)square[now])[row];
}

/* Copies `depth` x `columns` words to the rows of a panel. The rest of a row's last vector is 0. */
static void pack(Word *panel, const Word *source, long depth, long columns, long step, long across) {
    for (long column = 0; column < columns; column += LANES) {
        long k = 0, lanes = LESSER(LANES, columns - column);
        const Word *from = source + column * across;
        if (lanes == LANES && across == 1)
            for (; k < depth; k++) *(Words *)(panel + k * WIDTH + column) = *(Words *)(from + k * step);
        if (lanes == LANES && step == 1)
            for (; k + LANES <= depth; k += LANES) transpose(panel + k * WIDTH + column, from + k, across);
        for (; k < depth; k++) {
            *(Words *)(panel + k * WIDTH + column) = (Words){0};
            for (long lane = 0; lane < lanes; lane++) panel[k * WIDTH + column + lane] = from[k * step + lane * across];
        }
    }
}

/* Some rows of the left factor, times a panel. With `adds`, the target holds the sums over earlier depths. */
typedef struct {
    float *target;
    const Word *left, *panel;
    long rows, columns, depth, target_row, left_row, left_step, panel_row, adds;
} Strip;

INLINE void tile(Strip s, long first, const int rows, const int vectors, const int pairs) {
    Floats sums[ROWS][VECTORS];
    const Word *left = s.left + first * s.left_row, *panel = s.panel;
    UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int v = 0; v < vectors; v++) sums[row][v] = (Floats){0};
    for (long k = 0; k < s.depth; k++, left += s.left_step, panel += s.panel_row)
        UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int v = 0; v < vectors; v++)
            sums[row][v] = add_product(sums[row][v], (Words){0} + left[row * s.left_row], ((Words *)panel)[v], pairs);
    UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int v = 0; v < vectors; v++) {
        float *target = s.target + (first + row) * s.target_row + v * LANES;
        Floats sum = sums[row][v];
        if (v + 1 < vectors || s.columns == vectors * LANES)
            *(Floats *)target = s.adds ? *(Floats *)target + sum : sum;
        else
            for (long lane = 0; lane < s.columns - v * LANES; lane++) target[lane] = sum[lane] + (s.adds ? target[lane] : 0);
    }
}

INLINE void tiles(Strip s, const int vectors, const int pairs) {
    long row = 0;
    for (; row + ROWS <= s.rows; row += ROWS) tile(s, row, ROWS, vectors, pairs);
    for (; row + 2 <= s.rows; row += 2) tile(s, row, 2, vectors, pairs);
    if (row < s.rows) tile(s, row, 1, vectors, pairs);
}

INLINE void strip(Strip s, const int pairs) {
    if (s.columns > WIDTH - LANES) return tiles(s, VECTORS, pairs);
    for (long left = s.columns; left > 0; left -= s.columns, s.target += s.columns, s.panel += s.columns) {
        s.columns = LESSER(left, 2 * LANES);
        s.columns > LANES ? tiles(s, 2, pairs) : tiles(s, 1, pairs);
    }
}

#ifdef TILES
/* Intel's AMX multiplies tiles of 16 x 16 words. Returns whether it could take this strip. */
static int matrix_strip(Strip s) {
    static _Thread_local int allowed = -1;
    static const struct { uint8_t palette[16]; uint16_t bytes[16]; uint8_t rows[16]; } shapes = {
        {1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    Word turned[DEPTH / WIDTH][32 * WIDTH] __attribute__((aligned(64)));
    int turns = s.left_step != 1;
    if (s.rows % 32 || s.columns % 32 || s.depth % 16) return 0;
    if (allowed < 0) allowed = !syscall(SYS_arch_prctl, 0x1023 /* ARCH_REQ_XCOMP_PERM */, 18 /* XTILEDATA */);
    if (!allowed) return 0;
    /* Not _tile_loadconfig, of which some compilers think that it reads 8 bytes. Nor do they know that tiles read any. */
    __asm__ volatile("ldtilecfg %0" : : "m"(shapes) : "memory");
    for (long row = 0; row < s.rows; row += 32) {
        const Word *left = s.left + row * s.left_row;
        long left_row = turns ? WIDTH : s.left_row;
        for (long k = 0; turns && k < s.depth; k += WIDTH)
            pack(turned[k / WIDTH], left + k * s.left_step, 32, LESSER(WIDTH, s.depth - k), s.left_row, s.left_step);
        __asm__ volatile("" : : "r"(turned) : "memory");
        for (long column = 0; column < s.columns; column += 32) {
            float *upper = s.target + row * s.target_row + column, *lower = upper + 16 * s.target_row;
            long stride = 4 * s.target_row;
            if (s.adds) {
                _tile_loadd(0, upper, stride); _tile_loadd(1, upper + 16, stride);
                _tile_loadd(2, lower, stride); _tile_loadd(3, lower + 16, stride);
            } else {
                _tile_zero(0); _tile_zero(1); _tile_zero(2); _tile_zero(3);
            }
            for (long k = 0; k < s.depth; k += 16) {
                const Word *rows = turns ? turned[k / WIDTH] + k % WIDTH : left + k;
                _tile_loadd(4, rows, 4 * left_row);
                _tile_loadd(6, s.panel + k * s.panel_row + column, 4 * s.panel_row);
                _tile_dpbf16ps(0, 4, 6);
                _tile_loadd(7, s.panel + k * s.panel_row + column + 16, 4 * s.panel_row);
                _tile_dpbf16ps(1, 4, 7);
                _tile_loadd(5, rows + 16 * left_row, 4 * left_row);
                _tile_dpbf16ps(2, 5, 6);
                _tile_dpbf16ps(3, 5, 7);
            }
            _tile_stored(0, upper, stride); _tile_stored(1, upper + 16, stride);
            _tile_stored(2, lower, stride); _tile_stored(3, lower + 16, stride);
        }
    }
    _tile_release();
    return 1;
}
#else
static int matrix_strip(Strip s) { return 0; }
#endif

/* One task is TASK_ROWS x TASK_COLUMNS of one matrix of the target. */
void multiply(const Product *p, long task) {
    Word panel[DEPTH * WIDTH] __attribute__((aligned(64)));
    long across = (p->columns + TASK_COLUMNS - 1) / TASK_COLUMNS, down = (p->rows + TASK_ROWS - 1) / TASK_ROWS;
    long batch = task / across / down, row = task / across % down * TASK_ROWS, first = task % across * TASK_COLUMNS;
    for (long column = first; column < LESSER(p->columns, first + TASK_COLUMNS); column += WIDTH)
        for (long k = 0; k < p->depth; k += DEPTH) {
            const Word *right = p->right + batch * p->right_batch + k * p->right_step + column * p->right_column;
            Strip s = {
                .target = p->target + (batch * p->rows + row) * p->columns + column,
                .left = p->left + batch * p->left_batch + row * p->left_row + k * p->left_step,
                .rows = LESSER(TASK_ROWS, p->rows - row), .columns = LESSER(WIDTH, p->columns - column),
                .depth = LESSER(DEPTH, p->depth - k), .target_row = p->columns,
                .left_row = p->left_row, .left_step = p->left_step, .panel = panel, .panel_row = WIDTH, .adds = k > 0};
            if (s.rows <= 2 * ROWS && p->right_column == 1 && s.columns % LANES == 0)
                s.panel = right, s.panel_row = p->right_step; /* Too few rows would read a copy to repay it. */
            else
                pack(panel, right, s.depth, s.columns, p->right_step, p->right_column);
            if (!p->pairs) strip(s, 0);
            else if (!matrix_strip(s)) strip(s, 1);
        }
}

/* ---- Threads. The caller takes every ticket that no helper has, so it never waits for one that has not begun. ---- */

typedef struct {
    void (*function)(const int64_t *arguments, long task);
    int64_t tasks, shared, count, arguments[];
} Step;

enum { TICKETS = 32, SPIN_NANOSECONDS = 300000 };
static pthread_mutex_t in_use = PTHREAD_MUTEX_INITIALIZER, sleep_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
static const Step *current;
static long started = 1;
static _Atomic long team, unfinished, asleep;
static _Atomic uint64_t offered; /* A bit for each ticket of the current step that nobody has taken. */

/* Adam's averages decay into denormal numbers, on which a processor is a hundred times slower. Returns the old mode. */
static unsigned flush_denormals(void) {
#ifdef __x86_64__
    unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8040);
    return mode;
#else
    return 0;
#endif
}

/* Each thread starts in its own part of the tickets, where it is likely to find its last results in its own cache. */
static void work(long thread) {
    for (uint64_t left; (left = offered);) {
        long first = thread * TICKETS / team;
        long ticket = thread < team && left >> first ? first + __builtin_ctzll(left >> first) : 63 - __builtin_clzll(left);
        if (!(atomic_fetch_and(&offered, ~(1ull << ticket)) >> ticket & 1)) continue;
        const Step *step = current;
        for (long task = (ticket * step->tasks + TICKETS - 1) / TICKETS; task * TICKETS < (ticket + 1) * step->tasks; task++)
            step->function(step->arguments, task);
        unfinished--;
    }
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}

static void *help(void *thread) {
    flush_denormals();
    for (;;) {
        for (int64_t since = nanoseconds(); nanoseconds() - since < SPIN_NANOSECONDS && (long)thread < team; sched_yield())
            if (offered) work((long)thread), since = nanoseconds();
        pthread_mutex_lock(&sleep_lock);
        asleep++;
        pthread_cond_wait(&woken, &sleep_lock);
        pthread_mutex_unlock(&sleep_lock);
    }
}

static void start_helpers(long threads) {
    sigset_t all, before; /* Signals are for Python's threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t helper; started < threads && !pthread_create(&helper, 0, help, (void *)started);) started++;
    pthread_sigmask(SIG_SETMASK, &before, 0);
}

static void share(const Step *step) {
    uint64_t tickets = 0;
    for (long task = 0; task < step->tasks; task++) tickets |= 1ull << task * TICKETS / step->tasks;
    current = step;
    unfinished = __builtin_popcountll(tickets);
    offered = tickets;
    if (asleep) {
        pthread_mutex_lock(&sleep_lock);
        asleep = 0;
        pthread_cond_broadcast(&woken);
        pthread_mutex_unlock(&sleep_lock);
    }
    work(0);
    for (long spins = 0; unfinished; spins++)
        if (spins > 20000) sched_yield();
}

/* The steps lie one after another, and a 0 follows the last. */
void run(const Step *step, int threads) {
    unsigned mode = flush_denormals();
    int helped = threads > 1 && !pthread_mutex_trylock(&in_use);
    if (helped) {
        team = LESSER(threads, TICKETS);
        if (started < team) start_helpers(team);
    }
    for (; step->function; step = (const Step *)(step->arguments + step->count))
        if (helped && step->shared && step->tasks > 1) share(step);
        else for (long task = 0; task < step->tasks; task++) step->function(step->arguments, task);
    if (helped) pthread_mutex_unlock(&in_use);
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(mode);
#endif
}

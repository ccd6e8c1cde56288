/* What generated loops may call. The C library's exp, log and tanh would keep a loop from being vectorised. */
#pragma GCC optimize("no-thread-jumps") /* That would split a sum after a ReLU into branches, which do not vectorise. */
#include <stdint.h>
#include <tgmath.h>

#define INLINE static inline __attribute__((always_inline))
/* As torch's do, these give NaN if either number is NaN. */
#define MAX(a, b) (((a) > (b)) | ((a) != (a)) ? (a) : (b))
#define MIN(a, b) (((a) < (b)) | ((a) != (a)) ? (a) : (b))
#define SQUARE(x) ((x) * (x))
#define LERP(a, b, share) ((share) == 1 ? (b) : (a) + (share) * ((b) - (a)))

INLINE uint32_t bits_of(float x) { union { float x; uint32_t bits; } both = {x}; return both.bits; }
INLINE float from_bits(uint32_t bits) { union { uint32_t bits; float x; } both = {bits}; return both.x; }

/* From and to bfloat16, which is the upper half of a float. Ties go to even. */
INLINE float widen(uint16_t half) { return from_bits((uint32_t)half << 16); }
INLINE uint32_t rounded(float x) { return x != x ? 0x7fc00000 : bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1); }
INLINE uint16_t narrow(float x) { return rounded(x) >> 16; }
INLINE int32_t pair(float first, float second) { return rounded(first) >> 16 | (rounded(second) & 0xffff0000); }

/* exp(r) - 1 by Taylor's series, for |r| up to ln 2 / 2. */
INLINE float small_expm1(float r) {
    return r + r * r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f))))));
}

/* exp(x) = 2^n exp(r). The power is added to the exponent's bits, so what would be denormal is 0. */
INLINE float simd_exp(float x) {
    float n = rintf(x * 1.44269504f), near = 1 + small_expm1(x - n * 0.693147181f);
    float y = from_bits(bits_of(near) + ((uint32_t)(int32_t)n << 23));
    return x < -87.f ? 0 : x < 88.7228f ? y : x * INFINITY;
}

/* log(x) = n ln 2 + 2 atanh((m - 1) / (m + 1)), with m between the roots of 1/2 and of 2. */
INLINE float simd_log(float x) {
    int32_t n = (int32_t)(bits_of(x) - bits_of(0.707106781f)) >> 23;
    float m = from_bits(bits_of(x) - ((uint32_t)n << 23)), s = (m - 1) / (m + 1), z = s * s;
    float y = n * 0.693147181f + s * (2 + z * (2 / 3.f + z * (2 / 5.f + z * (2 / 7.f + z * (2 / 9.f)))));
    return x > 0 ? (x < INFINITY ? y : x) : x == 0 ? -INFINITY : NAN;
}

INLINE float simd_log1p(float x) {
    float s = x / (2 + x), z = s * s;
    return fabsf(x) < 0.3f ? s * (2 + z * (2 / 3.f + z * (2 / 5.f + z * (2 / 7.f + z * (2 / 9.f))))) : simd_log(1 + x);
}

INLINE float simd_sigmoid(float x) { return 1 / (1 + simd_exp(-x)); }

/* tanh |x| = -e / (2 + e), where e = exp(-2 |x|) - 1. Beyond 10, it rounds to 1. */
INLINE float simd_tanh(float x) {
    float t = fabsf(x) > 10 ? -20 : -2 * fabsf(x), n = rintf(t * 1.44269504f);
    float power = from_bits((uint32_t)((int32_t)n + 127) << 23), rest = small_expm1(t - n * 0.693147181f);
    float e = n == 0 ? rest : power * rest + (power - 1);
    return copysignf(e / (2 + e), x);
}

static inline double exact_sigmoid(double x) { return 1 / (1 + exp(-x)); }
#define BY_TYPE(x, exact, quick) _Generic((x), double: exact, default: quick)(x)
#define EXP(x) BY_TYPE(x, exp, simd_exp)
#define LOG(x) BY_TYPE(x, log, simd_log)
#define LOG1P(x) BY_TYPE(x, log1p, simd_log1p)
#define TANH(x) BY_TYPE(x, tanh, simd_tanh)
#define SIGMOID(x) BY_TYPE(x, exact_sigmoid, simd_sigmoid)

#include "codegen/device/dialect.h"

#include <algorithm>

namespace tilery::codegen {
namespace {

// Each result is assigned to a variable of its type, which narrows it. "exact" is integer arithmetic that cannot
// overflow, which a compiler folds into addresses only if it is signed.
constexpr Spelling kCSpellings[] = {
    {"add", "($u)$0 + ($u)$1"},
    {"sub", "($u)$0 - ($u)$1"},
    {"mul", "($u)$0 * ($u)$1"},
    {"fma", "($u)$0 * ($u)$1 + ($u)$2"},
    {"neg", "-($u)$0"},
    {"add.exact", "$0 + $1"},
    {"sub.exact", "$0 - $1"},
    {"mul.exact", "$0 * $1"},
    {"div", "($t)$0 / ($t)$1"},
    {"rem", "($t)$0 % ($t)$1"},
    {"abs", "$0"},
    {"abs.i", "$0 < 0 ? -($u)$0 : ($u)$0"},
    {"min", "$0 < $1 ? $0 : $1"},
    {"max", "$0 > $1 ? $0 : $1"},
    {"and", "$0 & $1"},
    {"or", "$0 | $1"},
    {"xor", "$0 ^ $1"},
    {"not", "~$0"},
    {"not.b", "!$0"},
    {"shl", "($u)$0 << $1"},
    {"shr", "$0 >> $1"},
    {"add.f", "$0 + $1"},
    {"sub.f", "$0 - $1"},
    {"mul.f", "$0 * $1"},
    {"div.f", "$0 / $1"},
    {"rem.f", "fmod$f($*)"},
    {"fma.f", "fma$f($*)"},
    {"neg.f", "-$0"},
    {"abs.f", "fabs$f($0)"},
    {"min.f", "$0 < $1 || $0 != $0 ? $0 : $1"},
    {"max.f", "$0 > $1 || $0 != $0 ? $0 : $1"},
    {"lesser", "$1 < $0 ? $1 : $0"},
    {"greater", "$1 > $0 ? $1 : $0"},
    {"eq", "$0 == $1"},
    {"ne", "$0 != $1"},
    {"lt", "$0 < $1"},
    {"le", "$0 <= $1"},
    {"select", "$0 ? $1 : $2"},
    {"store", "*$0 = $1"},
    {"cast", "$0"},
    {"cast.to.bool", "$0 != 0"},
    {"cast.f.to.i32", "fabs$f($0) < 0x1p31f ? (i32)$0 : (i32)0x80000000u"},
    {"cast.f.to.i64", "fabs$f($0) < 0x1p63f ? (i64)$0 : (i64)((u64)1 << 63)"},
};

constexpr Dialect kC{.spellings = kCSpellings};

constexpr std::string_view kMatrixFmaBf16 = R"(
__device__ inline void mma_bf16(f32& c0, f32& c1, f32& c2, f32& c3, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
})";

constexpr std::string_view kMatrixFmaF16 = R"(
__device__ inline void mma_f16(f32& c0, f32& c1, f32& c2, f32& c3, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
})";

constexpr Spelling kCudaSpellings[] = {
    {"kernel", "extern \"C\" __global__ void __launch_bounds__($1) $0"},
    {"kernel.resident", "extern \"C\" __global__ void __launch_bounds__($1, $2) $0"},
    {"kernel.paired", "extern \"C\" __global__ void __cluster_dims__(2, 1, 1) __launch_bounds__($1, $2) $0"},
    {"view", "const __grid_constant__ View $0", "struct alignas(64) View { u64 words[16]; };"},
    {"float64", "", "typedef double f64;"},
    {"group", "blockIdx.x"},
    {"thread", "threadIdx.x"},
    {"barrier", "__syncthreads()"},
    {"narrow", "narrow($0)", R"(
__device__ inline u32 narrow(u32 x) { asm("" : "+r"(x)); return x; })"},
    {"hide", "($t)($0 ^ blockIdx.z)"},
    {"count_bits", "__popc($0)"},
    {"count_bits.u64", "__popcll($0)"},
    {"shared", "__shared__ __align__($2) u8 $0[$1]"},
    {"shared.dynamic", "extern __shared__ __align__($2) u8 $0[]"},
    {"words.2", "make_uint2($*)"},
    {"words.4", "make_uint4($*)"},
    // NVRTC often splits an assignment to a vector into narrow stores.
    {"store_global.2", "store2($*)", R"(
__device__ inline void store2(uint2* to, uint2 v) {
  asm volatile("st.global.v2.b32 [%0], {%1, %2};" :: "l"(to), "r"(v.x), "r"(v.y) : "memory");
})"},
    {"store_global.4", "store4($*)", R"(
__device__ inline void store4(uint4* to, uint4 v) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
               :: "l"(to), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
})"},
    {"bits_of.f32", "__float_as_uint($0)"},
    {"bits_of.f64", "(u64)__double_as_longlong($0)"},
    {"from_bits.f32", "__uint_as_float($0)"},
    {"from_bits.f64", "__longlong_as_double($0)"},
    // The library's can round the largest float up to infinity.
    {"hypot.f64", "fabs($1) < fabs($0) * 0x1p-30 ? fabs($0) : fabs($0) < fabs($1) * 0x1p-30 ? fabs($1) : hypot($*)"},
    {"warp_xor", "__shfl_xor_sync(0xffffffffu, $0, $1)"},
    {"atomic.exchange", "atomicExch(($u*)$0, ($u)$1)"},
    {"atomic.add", "atomicAdd(($u*)$0, ($u)$1)"},
    {"atomic.add.f", "atomicAdd($*)"},
    {"atomic.min", "atomicMin($*)"},
    {"atomic.max", "atomicMax($*)"},
    {"atomic.and", "atomicAnd(($u*)$0, ($u)$1)"},
    {"atomic.or", "atomicOr(($u*)$0, ($u)$1)"},
    {"atomic.xor", "atomicXor(($u*)$0, ($u)$1)"},
    {"add_lanes", "add4($*)", R"(
__device__ inline void add4(f32* to, f32 x, f32 y, f32 z, f32 w) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" :: "l"(to), "f"(x), "f"(y), "f"(z), "f"(w) : "memory");
})"},
    {"compare_swap", "atomicCAS($0, ($t)$1, ($t)$2)"},
    // Each of these is good to 15 bits or more, over the whole range, subnormals included.
    {"exp.approximate.f32", "quick_exp($0)", R"(
__device__ inline f32 quick_exp(f32 x) {
  f32 root; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x * 0.72134752f)); return root * root;
})"},
    {"tanh.approximate.f32", "quick_tanh($0)", R"(
__device__ inline f32 quick_tanh(f32 x) {
  f32 e; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(e) : "f"(x * 2.88539008f));
  f32 r; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(e + 1.0f));
  return fabsf(x) < 0x1p-7f ? x : fmaf(r, -2.0f, 1.0f);
})"},
    {"div.approximate.f32", "quick_div($*)", R"(
__device__ inline f32 quick_div(f32 x, f32 y) {
  f32 r; asm("div.full.f32 %0, %1, %2;" : "=f"(r) : "f"(x), "f"(y)); return r;
})"},
    {"sqrt.approximate.f32", "quick_sqrt($0)", R"(
__device__ inline f32 quick_sqrt(f32 x) { f32 r; asm("sqrt.approx.f32 %0, %1;" : "=f"(r) : "f"(x)); return r; })"},
};

constexpr Spelling kCudaSm80Spellings[] = {
    {"min.f32", "min_nan($*)", R"(
__device__ inline f32 min_nan(f32 x, f32 y) {
  f32 r; asm("min.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(x), "f"(y)); return r;
})"},
    {"max.f32", "max_nan($*)", R"(
__device__ inline f32 max_nan(f32 x, f32 y) {
  f32 r; asm("max.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(x), "f"(y)); return r;
})"},
    {"cast.f16.to.f32", "from_f16($0)", R"(
__device__ inline f32 from_f16(u16 x) { f32 r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(x)); return r; })"},
    {"round_pair.f16", "to_f16($*)", R"(
__device__ inline u32 to_f16(f32 low, f32 high) {
  u32 r; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(high), "f"(low)); return r;
})"},
    {"round_pair.bf16", "to_bf16($*)", R"(
__device__ inline u32 to_bf16(f32 low, f32 high) {
  u32 r; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(high), "f"(low)); return r;
})"},
    {"copy_async", "copy_async($*)", R"(
__device__ inline void copy_async(u16* to, const u16* from, i32 count) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"((u32)__cvta_generic_to_shared(to)), "l"(from), "r"(2 * count) : "memory");
})"},
    {"commit_copies", R"(asm volatile("cp.async.commit_group;" ::: "memory"))"},
    {"await_copies", R"(asm volatile("cp.async.wait_group $0;" ::: "memory"))"},
    {"load_matrices.0", "load_matrices($0)", R"(
__device__ inline uint4 load_matrices(const u16* row) {
  uint4 r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"((u32)__cvta_generic_to_shared(row)) : "memory");
  return r;
})"},
    {"load_matrices.1", "load_transposed($0)", R"(
__device__ inline uint4 load_transposed(const u16* row) {
  uint4 r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"((u32)__cvta_generic_to_shared(row)) : "memory");
  return r;
})"},
    {"matrix_fma.bf16", "mma_bf16($*)", kMatrixFmaBf16},
    {"matrix_fma.f16", "mma_f16($*)", kMatrixFmaF16},
    // Hopper reaches its full rate only with the taller instruction.
    {"matrix_fma.f64", "mma_f64($*)", R"(
__device__ inline void mma_f64(double& c0, double& c1, double& c2, double& c3, double a0, double a1, double b) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(c0), "+d"(c1), "+d"(c2), "+d"(c3) : "d"(a0), "d"(a1), "d"(b));
#else
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%4}, {%6}, {%0, %1};"
      "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%2, %3}, {%5}, {%6}, {%2, %3};"
      : "+d"(c0), "+d"(c1), "+d"(c2), "+d"(c3) : "d"(a0), "d"(a1), "d"(b));
#endif
})"},
};

constexpr Spelling kOpenClSpellings[] = {
    {"kernel", "__kernel __attribute__((reqd_work_group_size($1, 1, 1))) void $0"},
    {"float64", "", "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\ntypedef double f64;"},
    {"group", "get_group_id(0)"},
    {"thread", "get_local_id(0)"},
    {"barrier", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"},
    {"hide", "($t)($0 ^ get_group_id(2))"},
    {"count_bits", "popcount($0)"},
    {"narrow", "narrow($0)", R"(
u32 narrow(u32 x) {
#ifdef __NV_CL_C_VERSION
  asm("" : "+r"(x));
#endif
  return x;
})"},
    {"shared", "__local u8 $0[$1] __attribute__((aligned(128)))"},
    {"words.2", "(uint2)($*)"},
    {"words.4", "(uint4)($*)"},
    {"bits_of.f32", "as_uint($0)"},
    {"bits_of.f64", "as_ulong($0)"},
    {"from_bits.f32", "as_float((u32)$0)"},
    {"from_bits.f64", "as_double((u64)$0)"},
    {"atomic.exchange", "atomic_xchg($*)"},
    {"atomic.add", "atomic_add($*)"},
    {"atomic.min", "atomic_min($*)"},
    {"atomic.max", "atomic_max($*)"},
    {"atomic.and", "atomic_and($*)"},
    {"atomic.or", "atomic_or($*)"},
    {"atomic.xor", "atomic_xor($*)"},
    {"compare_swap.u32", "atomic_cmpxchg($0, (u32)$1, (u32)$2)"},
    {"compare_swap.u64", "atom_cmpxchg($0, (u64)$1, (u64)$2)",
     "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable"},
};

}  // namespace

const Dialect kCuda{.prelude = R"(typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef float f32;)",
                    .restrict = " __restrict__",
                    .float32_suffix = "f",
                    .spellings = kCudaSpellings,
                    .base = &kC};

const Dialect kCudaSm80 = [] {
  Dialect dialect = kCuda;
  dialect.spellings = kCudaSm80Spellings;
  dialect.base = &kCuda;
  return dialect;
}();

const Dialect kOpenCl{.prelude = R"(#pragma OPENCL FP_CONTRACT OFF
typedef char i8; typedef short i16; typedef int i32; typedef long i64;
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
typedef float f32;)",
                      .global = "__global ",
                      .shared = "__local ",
                      .restrict = " restrict",
                      .addresses_are_buffers = true,
                      .spellings = kOpenClSpellings,
                      .base = &kC};

const Spelling* Dialect::find(std::initializer_list<std::string> keys) const {
  for (const std::string& key : keys) {
    for (const Dialect* dialect = this; dialect != nullptr; dialect = dialect->base) {
      const auto found = std::ranges::find(dialect->spellings, key, &Spelling::key);
      if (found != dialect->spellings.end()) return &*found;
    }
  }
  return nullptr;
}

}  // namespace tilery::codegen

#include "tss/traces.hpp"

#include <alloca.h>

#include <cstring>

namespace spindrift::tss {

[[gnu::noinline]] WipeTraces::~WipeTraces() {
#if defined(__x86_64__)
    // No caller expects a vector register to survive a call, so the assembly names no clobbers.
    if (__builtin_cpu_supports("avx512vl")) {
        asm volatile(".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31; vpxord %xmm\\n, %xmm\\n, %xmm\\n; .endr");
    }
    if (__builtin_cpu_supports("avx")) {
        asm volatile("vzeroall");
    } else {
        asm volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; pxor %xmm\\n, %xmm\\n; .endr");
    }
#else
    // The low halves of these eight are the caller's, and are put back.
    asm volatile(
        ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31; movi "
        "v\\n\\().16b, 0; .endr"
        :
        :
        : "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15");
#endif
    explicit_bzero(alloca(stack_bytes_), stack_bytes_);
}

}  // namespace spindrift::tss

/* The instruction sets whose code ptop can unwind. */
#pragma once

enum arch { ARCH_UNKNOWN, ARCH_X86_64, ARCH_I386, ARCH_AARCH64 };

#if defined(__x86_64__)
#define ARCH_HOST ARCH_X86_64
#elif defined(__aarch64__)
#define ARCH_HOST ARCH_AARCH64
#else
#define ARCH_HOST ARCH_UNKNOWN
#endif

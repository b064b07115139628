/*
 * Loads a BPF program in which entry calls spinner, with source lines and no library, and runs it
 * for some CPU seconds through the kernel's test facility. It is attached to nothing. Exits with 77
 * if refused.
 */
#include <linux/bpf.h>
#include <linux/btf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define STRINGS "\0int\0spinner\0spinner.bpf.c\0x = 1;\0x = x * 0x5eed % 0x1235;\0return 0;\0entry"
enum {
    NAME_INT = 1,
    NAME_SPINNER = 5,
    NAME_FILE = 13,
    TEXT_START = 27,
    TEXT_HOT = 34,
    TEXT_END = 59,
    NAME_ENTRY = 69
};
enum { STEPS = 200, SPINNER_TYPE = 3, ENTRY_TYPE = 4, SPINNER_START = 2 };

static int bpf(int command, union bpf_attr *attr)
{
    return (int)syscall(SYS_bpf, command, attr, sizeof *attr);
}

static int load_types(void)
{
    static const struct {
        struct btf_header header;
        uint32_t types[13];
        char strings[sizeof STRINGS];
    } __attribute__((packed)) btf = {
        {BTF_MAGIC, 1, 0, sizeof(struct btf_header), 0, 52, 52, sizeof STRINGS},
        {NAME_INT, BTF_KIND_INT << 24, 4, 32, 0, BTF_KIND_FUNC_PROTO << 24, 1, NAME_SPINNER,
         BTF_KIND_FUNC << 24, 2, NAME_ENTRY, BTF_KIND_FUNC << 24, 2},
        STRINGS,
    };
    static union bpf_attr attr;
    attr.btf = (uintptr_t)&btf;
    attr.btf_size = sizeof btf;
    return bpf(BPF_BTF_LOAD, &attr);
}

static int load_program(void)
{
    static struct bpf_insn code[SPINNER_START + 2 * STEPS + 3];
    size_t count = 0;
    code[count++] = (struct bpf_insn){BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL, .imm = 1};
    code[count++] = (struct bpf_insn){BPF_JMP | BPF_EXIT};
    code[count++] = (struct bpf_insn){BPF_LDX | BPF_MEM | BPF_W, BPF_REG_0, BPF_REG_1};
    for (int i = 0; i < STEPS; i++) {
        code[count++] = (struct bpf_insn){BPF_ALU64 | BPF_MUL | BPF_K, BPF_REG_0, .imm = 0x5eed};
        code[count++] = (struct bpf_insn){BPF_ALU64 | BPF_MOD | BPF_K, BPF_REG_0, .imm = 0x1235};
    }
    code[count++] = (struct bpf_insn){BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0};
    code[count++] = (struct bpf_insn){BPF_JMP | BPF_EXIT};

    struct bpf_func_info functions[] = {{0, ENTRY_TYPE}, {SPINNER_START, SPINNER_TYPE}};
    struct bpf_line_info lines[] = {{0, NAME_FILE, TEXT_END, 20 << 10},
                                    {SPINNER_START, NAME_FILE, TEXT_START, 10 << 10},
                                    {SPINNER_START + 1, NAME_FILE, TEXT_HOT, 11 << 10},
                                    {SPINNER_START + 2 * STEPS + 1, NAME_FILE, TEXT_END, 12 << 10}};
    static union bpf_attr attr;
    attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    attr.insns = (uintptr_t)code;
    attr.insn_cnt = (uint32_t)count;
    attr.license = (uintptr_t) "GPL";
    strcpy(attr.prog_name, "spinner");
    attr.prog_btf_fd = (uint32_t)load_types();
    attr.func_info = (uintptr_t)functions;
    attr.func_info_rec_size = sizeof *functions;
    attr.func_info_cnt = sizeof functions / sizeof *functions;
    attr.line_info = (uintptr_t)lines;
    attr.line_info_rec_size = sizeof *lines;
    attr.line_info_cnt = sizeof lines / sizeof *lines;
    return bpf(BPF_PROG_LOAD, &attr);
}

int main(int argc, char **argv)
{
    static char packet[64];
    int program = load_program();
    if (program < 0) {
        perror("cannot load a BPF program");
        return 77;
    }
    while ((double)clock() / CLOCKS_PER_SEC < strtod(argv[1], NULL)) {
        static union bpf_attr attr;
        memset(&attr, 0, sizeof attr);
        attr.test.prog_fd = (uint32_t)program;
        attr.test.data_in = (uintptr_t)packet;
        attr.test.data_size_in = sizeof packet;
        attr.test.repeat = 1000;
        if (bpf(BPF_PROG_TEST_RUN, &attr) != 0) {
            perror("cannot run a BPF program");
            return 77;
        }
    }
    return 0;
}

/* Brings the backends' instructions to one form. */
#include "symbols/disasm/backend.h"

#include "base/buffer.h"
#include "base/number.h"
#include "base/text.h"
#include "symbols/disasm/control_flow.h"

#include <ctype.h>

void listing_free(struct listing *listing)
{
    vec_free(&listing->instructions);
    arena_free(&listing->texts);
    *listing = (struct listing){0};
}

size_t listing_offset(const struct listing *listing, const struct machine_code *code)
{
    if (!listing->instructions.count)
        return 0;
    const struct listed_instruction *last =
        &listing->instructions.items[listing->instructions.count - 1];
    return last->address + last->size - code->address;
}

/* One space between words, and no trailing comment. */
static void append_tidy(struct buffer *out, const char *text, enum arch arch)
{
    const char *comment = strstr(text, arch == ARCH_AARCH64 ? "//" : "#");
    bool wants_space = out->size > 0;
    for (; *text && text != comment; text++) {
        if (isspace((unsigned char)*text)) {
            wants_space = out->size > 0;
            continue;
        }
        if (wants_space)
            buffer_append_char(out, ' ');
        wants_space = false;
        buffer_append_char(out, *text);
    }
}

static bool is_prefix_word(const char *word, size_t length)
{
    static const char prefixes[] = "lock,rep,repe,repz,repne,repnz,notrack,bnd,data16,addr32,cs,ds,"
                                   "es,fs,gs,ss,xacquire,xrelease,rex64,rex.W,wait,{evex},{vex}";
    char copy[16];
    snprintf(copy, sizeof copy, "%.*s", (int)length, word);
    return text_list_has(prefixes, copy);
}

static void set_texts(struct listing *listing, const char *text,
                      struct listed_instruction *instruction)
{
    const char *end = text;
    for (bool is_prefix = true; is_prefix && *end;) {
        const char *word = end + (*end == ' ');
        end = strchrnul(word, ' ');
        is_prefix = is_prefix_word(word, (size_t)(end - word));
    }
    instruction->mnemonic = arena_strndup(&listing->texts, text, (size_t)(end - text));

    const char *operands = end + (*end == ' '), *last_comma = strrchr(operands, ',');
    size_t length = strlen(operands);
    if (instruction->has_target)
        length = last_comma ? (size_t)(last_comma - operands) + 1 : 0;
    instruction->operands = arena_strndup(&listing->texts, operands, length);
}

/* From 0x10(%rip), [rip + 0x10] or [rip+0x10]. */
static void find_reference(struct listed_instruction *instruction)
{
    const char *operands = instruction->operands;
    const char *att = strstr(operands, "(%rip)"), *intel = strstr(operands, "[rip"), *digits;
    bool is_negative;
    if (att) {
        for (digits = att; digits > operands && isalnum((unsigned char)digits[-1]);)
            digits--;
        is_negative = digits > operands && digits[-1] == '-';
    } else if (intel) {
        intel += strlen("[rip");
        digits = intel + strspn(intel, " +-");
        is_negative = memchr(intel, '-', (size_t)(digits - intel));
    } else {
        return;
    }
    uint64_t distance = strtoull(digits, NULL, 0);
    instruction->has_reference = true;
    instruction->reference =
        instruction->address + instruction->size + (is_negative ? -distance : distance);
}

/* LLVM lists some prefixes alone, and only objdump takes fwait as a prefix of an x87 operation. */
static bool belongs_to_next(const struct listed_instruction *last, const struct machine_code *code)
{
    enum { FWAIT = 0x9b, X87_ESCAPE = 0xd8 };
    const uint8_t *bytes = code->bytes + (last->address - code->address);
    if (code->arch == ARCH_AARCH64 || last->flow == FLOW_UNDECODED)
        return false;
    return x86_prefix_length(code->arch, bytes, last->size) == last->size ||
           (last->size == 1 && bytes[0] == FWAIT && (bytes[1] & 0xf8) == X87_ESCAPE);
}

void listing_add(struct listing *listing, const struct machine_code *code, size_t size,
                 const char *text)
{
    size_t offset = listing_offset(listing, code), left = code->size - offset;
    struct listed_instruction instruction = {.address = code->address + offset};
    if (!size || size > left) {
        instruction.size = (uint32_t)MIN(code->arch == ARCH_AARCH64 ? 4 : 1, left);
        instruction.flow = FLOW_UNDECODED;
        instruction.mnemonic = "(bad)";
        instruction.operands = "";
        listing->undecoded++;
        vec_push(&listing->instructions, instruction);
        return;
    }
    struct buffer tidy = {0};
    size_t count = listing->instructions.count;
    if (count && belongs_to_next(&listing->instructions.items[count - 1], code)) {
        instruction = listing->instructions.items[--listing->instructions.count];
        buffer_append_text(&tidy, instruction.mnemonic);
    }
    instruction.size += (uint32_t)size;
    append_tidy(&tidy, text, code->arch);
    control_flow_decode(code->arch, code->bytes + (instruction.address - code->address),
                        &instruction);
    set_texts(listing, buffer_text(&tidy), &instruction);
    find_reference(&instruction);
    vec_push(&listing->instructions, instruction);
    buffer_free(&tidy);
}

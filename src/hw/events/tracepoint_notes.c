#include "hw/events/tracepoint_notes.h"

#include "base/alloc.h"
#include "base/text.h"

static const struct {
    const char *name, *description;
} notes[] = {
    {"block:block_rq_complete", "A disk request completes"},
    {"block:block_rq_issue", "A request is sent to a disk"},
    {"exceptions:page_fault_kernel", "A page fault in the kernel"},
    {"exceptions:page_fault_user", "A page fault in user code"},
    {"filemap:mm_filemap_add_to_page_cache", "A page enters the page cache"},
    {"irq:irq_handler_entry", "A hardware interrupt's handler starts"},
    {"irq:softirq_entry", "A soft interrupt's handler starts"},
    {"kmem:kmalloc", "The kernel allocates memory"},
    {"kmem:mm_page_alloc", "The kernel allocates pages"},
    {"lock:contention_begin", "A thread starts to wait for a kernel lock"},
    {"net:net_dev_xmit", "A packet is handed to a network device"},
    {"net:netif_receive_skb", "A packet arrives from a network device"},
    {"raw_syscalls:sys_enter", "Any system call starts"},
    {"raw_syscalls:sys_exit", "Any system call returns"},
    {"sched:sched_migrate_task", "A thread moves to another CPU"},
    {"sched:sched_process_exec", "A process runs a new program"},
    {"sched:sched_process_exit", "A thread ends"},
    {"sched:sched_process_fork", "A thread or process is created"},
    {"sched:sched_switch", "A CPU switches from one thread to another"},
    {"sched:sched_wakeup", "A thread becomes runnable"},
    {"sched:sched_waking", "A thread starts to wake another"},
    {"signal:signal_deliver", "A thread receives a signal"},
    {"signal:signal_generate", "A signal is sent"},
    {"skb:kfree_skb", "A packet is dropped"},
    {"sock:inet_sock_set_state", "A connection changes state"},
    {"tcp:tcp_retransmit_skb", "A TCP segment is sent again"},
    {"vmscan:mm_vmscan_direct_reclaim_begin", "An allocation has to reclaim memory first"},
};

char *tracepoint_describe(const char *name)
{
    static const char enters[] = "syscalls:sys_enter_", exits[] = "syscalls:sys_exit_";
    if (text_starts_with(name, enters))
        return xasprintf("The system call %s starts", name + strlen(enters));
    if (text_starts_with(name, exits))
        return xasprintf("The system call %s returns", name + strlen(exits));
    for (size_t i = 0; i < ARRAY_COUNT(notes); i++)
        if (text_equals(name, notes[i].name))
            return xstrdup(notes[i].description);
    return xstrdup("");
}

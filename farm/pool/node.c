#include "farm/pool/node.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"
#include "farm/pool/capacity.h"
#include "farm/pool/process.h"

/* Offsets in the file stand for times. A slot is a range with a byte for each millisecond, whose
 * holder keeps the next NODE_LEASE_MS locked: the lock of a stopped process slides into the
 * past, where it is in nobody's way. A line is a range with a byte for each microsecond, in which
 * a farm that waits locks the moment when it began to. */
#define SLOT_BYTES (INT64_C(1) << 40)
#define LINES_START (INT64_C(1) << 62)
#define LINE_BYTES (INT64_C(1) << 48)

enum { RENEW_US = 250000, PATIENCE_US = 20000 };

struct slot {
    int64_t start;
    bool held;
};

struct node {
    char *path;
    int fd;
    int set, get; /* fcntl's commands */
    bool unusable;
    struct slot *slots;
    int slot_count, held;
    int64_t renewed_us, starved_us; /* the latter is 0 unless it waits with no slot at all */
    int64_t line, line_front;       /* tickets before the front are those of stopped farms */
    int64_t ticket;                 /* 0 when not waiting */
    struct {
        int64_t ticket, checked_us;
        bool left_slot_free;
    } ahead;
};

struct node *node_create(const char *dir, const int *cpu_ids, int cpu_count, int slot_count) {
    /* The temporary folder may be one that several machines mount. */
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    host[strcspn(host, "/")] = '\0';
    struct node *node = mem_zeroed(1, sizeof *node);
    *node = (struct node){.path = mem_printf("%s/.kfarm-slots-1-%s", dir, host),
                          .fd = -1,
                          .set = F_OFD_SETLK,
                          .get = F_OFD_GETLK,
                          .slots = mem_zeroed(slot_count, sizeof *node->slots),
                          .slot_count = slot_count,
                          .line = LINES_START + cpu_ids[0] * LINE_BYTES};
    node->line_front = node->line;
    for (int i = 0; i < slot_count; i++)
        node->slots[i].start = SLOT_BYTES * (i < cpu_count ? cpu_ids[i] : CAPACITY_MAX_CPUS + i);
    return node;
}

static bool open_file(struct node *node) {
    /* In a sticky folder, O_CREAT is refused on a file that another user made. */
    const int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int fd = open(node->path, flags | O_CREAT | O_EXCL, 0666);
    if (fd >= 0)
        fchmod(fd, 0666);
    else
        fd = open(node->path, flags);
    node->fd = descriptor_lift(fd);
    struct flock probe = {.l_type = F_WRLCK, .l_len = 1};
    if (node->fd >= 0 && fcntl(node->fd, node->get, &probe) != 0) {
        /* Older sandboxes have only the locks that a whole process shares. */
        node->set = F_SETLK;
        node->get = F_GETLK;
    }
    return node->fd >= 0;
}

static bool set_lock(struct node *node, short type, int64_t start, int64_t size) {
    struct flock lock = {.l_type = type, .l_start = start, .l_len = size};
    if (fcntl(node->fd, node->set, &lock) == 0)
        return true;
    node->unusable |= errno != EAGAIN && errno != EACCES && errno != EINTR;
    return false;
}

static bool lease(struct node *node, const struct slot *slot, int64_t now_us) {
    return set_lock(node, F_WRLCK, slot->start + now_us / 1000, NODE_LEASE_MS);
}

static struct slot *take_slot(struct node *node, int64_t now_us) {
    for (struct slot *slot = node->slots; slot < node->slots + node->slot_count; slot++) {
        if (!slot->held && lease(node, slot, now_us)) {
            slot->held = true;
            node->held++;
            return slot;
        }
    }
    return NULL;
}

static void give_slot(struct node *node, struct slot *slot) {
    set_lock(node, F_UNLCK, slot->start, SLOT_BYTES);
    slot->held = false;
    node->held--;
}

static void keep_at_most(struct node *node, int count) {
    for (int i = 0; i < node->slot_count && node->held > count; i++)
        if (node->slots[i].held)
            give_slot(node, &node->slots[i]);
}

static void renew(struct node *node, int64_t now_us) {
    if (now_us - node->renewed_us < RENEW_US)
        return;
    node->renewed_us = now_us;
    for (int i = 0; i < node->slot_count; i++)
        if (node->slots[i].held && !lease(node, &node->slots[i], now_us))
            give_slot(node, &node->slots[i]);
}

/* Another farm's ticket before `end`, or 0. */
static int64_t ticket_before(const struct node *node, int64_t end) {
    struct flock lock = {
        .l_type = F_WRLCK, .l_start = node->line_front, .l_len = end - node->line_front};
    if (lock.l_len <= 0 || fcntl(node->fd, node->get, &lock) != 0 || lock.l_type == F_UNLCK)
        return 0;
    return MAX(lock.l_start, node->line_front);
}

/* A farm that leaves a slot free from one check to the next is stopped, or cannot use it. */
static void check_ahead(struct node *node, int64_t ticket, int64_t now_us) {
    if (ticket != node->ahead.ticket) {
        node->ahead.ticket = ticket;
        node->ahead.checked_us = now_us;
        node->ahead.left_slot_free = false;
    }
    if (now_us - node->ahead.checked_us < PATIENCE_US)
        return;
    struct slot *slot = take_slot(node, now_us);
    if (slot && node->ahead.left_slot_free)
        node->line_front = ticket + 1;
    else if (slot)
        give_slot(node, slot);
    node->ahead.left_slot_free = slot != NULL;
    node->ahead.checked_us = now_us;
}

static void leave_line(struct node *node) {
    if (node->ticket)
        set_lock(node, F_UNLCK, node->ticket, 1);
    node->ticket = 0;
}

/* Each turn in line is good for one slot. */
static void take_turns(struct node *node, int wanted, int64_t now_us) {
    while (node->held < wanted) {
        int64_t ahead = ticket_before(node, node->ticket ? node->ticket : node->line + LINE_BYTES);
        if (ahead)
            check_ahead(node, ahead, now_us);
        if (ahead || !take_slot(node, now_us))
            break;
        leave_line(node);
    }
    if (node->held >= wanted)
        leave_line(node);
    else if (!node->ticket && set_lock(node, F_RDLCK, node->line + now_us, 1))
        node->ticket = node->line + now_us;
}

int node_request(struct node *node, int wanted, int64_t now_us) {
    if (wanted && node->fd < 0 && !node->unusable)
        node->unusable = !open_file(node);
    if (node->fd < 0 || node->unusable)
        return wanted;
    keep_at_most(node, wanted);
    renew(node, now_us);
    take_turns(node, wanted, now_us);
    if (node->held || !wanted)
        node->starved_us = 0;
    else if (!node->starved_us)
        node->starved_us = now_us;
    if (node->starved_us && now_us - node->starved_us >= NODE_MAX_WAIT_MS * INT64_C(1000))
        return 1;
    return node->unusable ? wanted : node->held;
}

void node_yield(struct node *node) {
    if (node->held && ticket_before(node, node->line + LINE_BYTES))
        keep_at_most(node, node->held - 1);
}

void node_free(struct node *node) {
    if (!node)
        return;
    if (node->fd >= 0) {
        set_lock(node, F_UNLCK, 0, 0); /* a fork of the host may keep the file open */
        close(node->fd);
    }
    free(node->slots);
    free(node->path);
    free(node);
}

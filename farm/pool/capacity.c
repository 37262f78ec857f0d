#include "farm/pool/capacity.h"

#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"

enum { WORKER_BYTES = 256 * 1024 * 1024, LARGEST_FILE_BYTES = 16 * 1024 * 1024 };

struct probe {
    const char *root;
    struct arena arena;
    int64_t cpus, memory_bytes;
};

int capacity_cpu_ids(int ids[CAPACITY_MAX_CPUS]) {
    cpu_set_t sets[CAPACITY_MAX_CPUS / CPU_SETSIZE] = {0};
    bool known = sched_getaffinity(0, sizeof sets, sets) == 0 && CPU_COUNT_S(sizeof sets, sets);
    long online = known ? 0 : sysconf(_SC_NPROCESSORS_ONLN);
    int count = 0;
    for (int id = 0; id < CAPACITY_MAX_CPUS; id++)
        if (known ? CPU_ISSET_S(id, sizeof sets, sets) : id < MAX(online, 1))
            ids[count++] = id;
    return count;
}

/* Empty where it cannot be read. */
static const char *read_text(struct probe *probe, const char *dir, const char *name) {
    struct buf text = {0};
    file_read(arena_printf(&probe->arena, "%s%s/%s", probe->root, dir, name), LARGEST_FILE_BYTES,
              &text, NULL);
    const char *copy = arena_strdup(&probe->arena, buf_text(&text));
    buf_free(&text);
    return copy;
}

/* Negative for "max", and for whatever else is no number. */
static int64_t number(const char *text) {
    char *end;
    int64_t value = strtoll(text, &end, 10);
    return end == text ? -1 : value;
}

/* The number on the line that begins with `label`. */
static int64_t labelled(struct probe *probe, const char *text, const char *label) {
    struct strings lines = text_split(&probe->arena, text, "\n");
    for (size_t i = 0; i < lines.count; i++)
        if (text_starts_with(lines.items[i], label))
            return number(lines.items[i] + strlen(label));
    return -1;
}

static void limit_cpus(struct probe *probe, int64_t quota, int64_t period) {
    if (quota > 0 && period > 0)
        probe->cpus = MIN(probe->cpus, (quota - 1) / period + 1);
}

/* File pages count as used, but the kernel drops them before it kills anything. */
static void limit_memory(struct probe *probe, const char *dir, const char *limit_file,
                         const char *used_file, const char *prefix) {
    int64_t limit = number(read_text(probe, dir, limit_file));
    if (limit < 0)
        return;
    int64_t used = number(read_text(probe, dir, used_file));
    const char *stat = read_text(probe, dir, "memory.stat");
    const char *const droppable[] = {"inactive_file ", "active_file "};
    for (size_t i = 0; i < COUNT_OF(droppable) && used > 0; i++) {
        const char *label = arena_printf(&probe->arena, "%s%s", prefix, droppable[i]);
        int64_t bytes = labelled(probe, stat, label);
        used -= MAX(bytes, 0);
    }
    probe->memory_bytes = MIN(probe->memory_bytes, MAX(limit - MAX(used, 0), 1));
}

static void read_unified(struct probe *probe, const char *dir) {
    const char *cpu = read_text(probe, dir, "cpu.max");
    limit_cpus(probe, number(cpu), number(cpu + strcspn(cpu, " ")));
    limit_memory(probe, dir, "memory.max", "memory.current", "");
    limit_memory(probe, dir, "memory.high", "memory.current", "");
}

static void read_v1_cpu(struct probe *probe, const char *dir) {
    limit_cpus(probe, number(read_text(probe, dir, "cpu.cfs_quota_us")),
               number(read_text(probe, dir, "cpu.cfs_period_us")));
}

static void read_v1_memory(struct probe *probe, const char *dir) {
    limit_memory(probe, dir, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
}

static const struct hierarchy {
    const char *filesystem, *controller;
    void (*read)(struct probe *probe, const char *dir);
} hierarchies[] = {
    {"cgroup2", NULL, read_unified},
    {"cgroup", "cpu", read_v1_cpu},
    {"cgroup", "memory", read_v1_memory},
};

static bool lists(struct probe *probe, const char *list, const char *name) {
    return strings_contain(text_split(&probe->arena, list, ","), name);
}

/* From the lines of /proc/self/cgroup, which are "id:controllers:path". */
static const char *own_group(struct probe *probe, struct strings lines, const char *controller) {
    for (size_t i = 0; i < lines.count; i++) {
        char *rest = arena_strdup(&probe->arena, lines.items[i]);
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest && (controller ? lists(probe, controllers, controller) : !*controllers))
            return rest;
    }
    return NULL;
}

/* A limit on any group above this one binds it too. A container mounts only a part of the tree,
 * which begins at `top`. */
static void read_groups(struct probe *probe, const struct hierarchy *hierarchy, const char *top,
                        const char *mount, const char *group) {
    if (strcmp(top, "/") != 0)
        group = text_starts_with(group, top) ? group + strlen(top) : "";
    char *dir = arena_printf(&probe->arena, "%s%s", mount, strcmp(group, "/") != 0 ? group : "");
    for (char *slash = dir; slash;) {
        hierarchy->read(probe, dir);
        if ((slash = strrchr(dir + strlen(mount), '/')))
            *slash = '\0';
    }
}

/* A line of mountinfo is "id parent device top mount ... - filesystem source options". */
static void read_mount(struct probe *probe, const char *line, struct strings groups) {
    const char *dash = strstr(line, " - cgroup");
    if (!dash)
        return;
    struct strings head = text_split(&probe->arena, line, " ");
    struct strings tail = text_split(&probe->arena, dash + 3, " ");
    for (size_t i = 0; i < COUNT_OF(hierarchies) && head.count >= 5 && tail.count >= 3; i++) {
        const struct hierarchy *hierarchy = &hierarchies[i];
        const char *group = own_group(probe, groups, hierarchy->controller);
        if (group && strcmp(tail.items[0], hierarchy->filesystem) == 0 &&
            (!hierarchy->controller || lists(probe, tail.items[2], hierarchy->controller)))
            read_groups(probe, hierarchy, head.items[3], head.items[4], group);
    }
}

struct capacity capacity_read(const char *root, int cpus) {
    struct probe probe = {.root = root, .cpus = cpus, .memory_bytes = INT64_MAX};
    int64_t free_kib = labelled(&probe, read_text(&probe, "/proc", "meminfo"), "MemAvailable:");
    if (free_kib > 0 && free_kib < INT64_MAX / 1024)
        probe.memory_bytes = free_kib * 1024;
    const char *self = "/proc/self";
    struct strings groups = text_split(&probe.arena, read_text(&probe, self, "cgroup"), "\n");
    struct strings mounts = text_split(&probe.arena, read_text(&probe, self, "mountinfo"), "\n");
    for (size_t i = 0; i < mounts.count; i++)
        read_mount(&probe, mounts.items[i], groups);
    arena_free(&probe.arena);
    /* Version 1 spells "no limit" as a number just under INT64_MAX. */
    return (struct capacity){(int)probe.cpus,
                             probe.memory_bytes > INT64_MAX / 2 ? 0 : probe.memory_bytes};
}

int capacity_workers(struct capacity capacity) {
    if (!capacity.memory_bytes)
        return capacity.cpus;
    return (int)MAX(1, MIN(capacity.cpus, capacity.memory_bytes / WORKER_BYTES));
}

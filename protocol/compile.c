#include "protocol/compile.h"

void resources_pack(struct pack *pack, const struct resources *resources) {
    pack_int(pack, "registers", resources->registers);
    pack_int(pack, "shared_bytes", resources->shared_bytes);
    pack_int(pack, "stack_bytes", resources->stack_bytes);
    pack_int(pack, "spill_store_bytes", resources->spill_store_bytes);
    pack_int(pack, "spill_load_bytes", resources->spill_load_bytes);
}

struct resources resources_unpack(const msgpack_object *map) {
    return (struct resources){.registers = unpack_int(map, "registers", 0),
                              .shared_bytes = unpack_int(map, "shared_bytes", 0),
                              .stack_bytes = unpack_int(map, "stack_bytes", 0),
                              .spill_store_bytes = unpack_int(map, "spill_store_bytes", 0),
                              .spill_load_bytes = unpack_int(map, "spill_load_bytes", 0)};
}

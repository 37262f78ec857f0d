/* Where a Redis server is, from its URL. See docs/remote.md. */
#ifndef CACHE_REMOTE_ADDRESS_H
#define CACHE_REMOTE_ADDRESS_H

#include "base/arena.h"

struct address {
    const char *host; /* or the socket's path, when `port` is 0 */
    int port;
    const char *user, *password, *database; /* each may be null */
    const char *label;                      /* for messages: it holds no secret */
};

/* An error quotes no part of the URL, as a malformed one may have its password anywhere. */
bool address_parse(const char *url, struct arena *arena, struct address *address,
                   struct error *error);

#endif

/* Spindrift's C interface: reliable remote write, read, send and atomics over Ultra Ethernet Transport.
 *
 * Any thread may make any call, with two exceptions. Nothing else may use a node or an endpoint while it is being
 * closed. With `progress = worker`, one thread at a time posts to an endpoint, and one at a time polls it. */
#ifndef SPINDRIFT_SPINDRIFT_H
#define SPINDRIFT_SPINDRIFT_H

#include "spindrift/verbs.h"

#ifdef __cplusplus
extern "C" {
#endif

#define SPINDRIFT_API __attribute__((visibility("default")))

typedef struct spindrift_node spindrift_node;         /* ports and the threads that poll them */
typedef struct spindrift_endpoint spindrift_endpoint; /* an address, its regions and its queues */

/* ---- Errors and logging ---- */

SPINDRIFT_API const char* spindrift_version(void);
SPINDRIFT_API const char* spindrift_status_text(spindrift_status status);
/* The cause and the fix of this thread's last failed call. Posting and cancelling give only a status. */
SPINDRIFT_API const char* spindrift_last_error(void);

typedef enum spindrift_log_level { SPINDRIFT_LOG_WARNING = 1, SPINDRIFT_LOG_INFO = 2 } spindrift_log_level;
typedef void (*spindrift_log_sink)(void* user, spindrift_log_level level, const char* line);
/* For the whole process. The sink runs on any thread, one call at a time, and must not call Spindrift.
 * Null restores the default, which prints warnings to standard error. */
SPINDRIFT_API void spindrift_set_log_sink(spindrift_log_sink sink, void* user);

/* ---- Nodes and endpoints ---- */

typedef struct spindrift_setting {
    const char* name;
    const char* value;
} spindrift_setting;

typedef struct spindrift_node_options {
    size_t size;                       /* sizeof(spindrift_node_options) */
    const spindrift_setting* settings; /* these beat SPINDRIFT_ variables, which beat the file */
    size_t setting_count;
    const spindrift_setting* defaults; /* the program's own, for what none of those three sets */
    size_t default_count;
} spindrift_node_options;

/* Null options give the defaults: both ends of a ring pair, in this process. */
SPINDRIFT_API spindrift_status spindrift_node_open(const spindrift_node_options* options, spindrift_node** node);
/* Also closes the endpoints that are still open. */
SPINDRIFT_API void spindrift_node_close(spindrift_node* node);

typedef struct spindrift_node_info {
    size_t size;          /* sizeof(spindrift_node_info) */
    uint32_t ends;        /* 2 if both ends of the link are in this process, otherwise 1 */
    uint32_t endpoints;   /* how many can be open at each end */
    uint32_t payload_mtu; /* payload bytes in a full packet */
    uint32_t reserved;
    double link_gbps;
    uint64_t base_rtt_ns;
    const char* description; /* the ports and what was chosen for them; lives as long as the node */
} spindrift_node_info;

SPINDRIFT_API spindrift_status spindrift_node_query(const spindrift_node* node, spindrift_node_info* info);

/* Replaces the keys of a node that was opened with key-file, while traffic runs. A null path reads that file again.
 * On an error the keys stay as they were. */
SPINDRIFT_API spindrift_status spindrift_node_load_keys(spindrift_node* node, const char* path);

/* Takes the lowest free endpoint number. With two ends, endpoints are opened at each in turn. */
SPINDRIFT_API spindrift_status spindrift_endpoint_open(spindrift_node* node, spindrift_endpoint** endpoint);
/* Revokes every region and completes every operation with SPINDRIFT_CLOSED, for a caller that wants to poll them. */
SPINDRIFT_API void spindrift_endpoint_shut_down(spindrift_endpoint* endpoint);
/* Waits for as long as peers take its injected and quiet operations, shuts down, takes leave of the peers, and frees
 * the endpoint. The setting `linger` limits both waits. */
SPINDRIFT_API void spindrift_endpoint_close(spindrift_endpoint* endpoint);
/* Such as "198.18.0.1", or "198.18.0.1#2" for endpoint 2 there. Lives as long as the endpoint. An address that
 * Spindrift chose ends in a life, as "198.18.0.1#64@3fa9c1" does, and never leads to a later endpoint. */
SPINDRIFT_API const char* spindrift_endpoint_address(const spindrift_endpoint* endpoint);

/* Sends nothing: a connection opens with its first packet. One address always gives the same peer. An address without
 * its life means whoever is there, and from then on so do the addresses of all lives there. */
SPINDRIFT_API spindrift_status spindrift_peer_add(spindrift_endpoint* endpoint, const char* address,
                                                  spindrift_peer* peer);
/* Ends its operations, watches and the receives that name it with SPINDRIFT_PEER_GONE. The id is then invalid. Its
 * messages that have come are kept, and hold its room, until receives take them: discard first those you do not want.
 */
SPINDRIFT_API spindrift_status spindrift_peer_remove(spindrift_endpoint* endpoint, spindrift_peer peer);
enum { SPINDRIFT_ADDRESS_SIZE = 64 };
SPINDRIFT_API spindrift_status spindrift_peer_address(spindrift_endpoint* endpoint, spindrift_peer peer,
                                                      char address[SPINDRIFT_ADDRESS_SIZE]);

/* ---- Regions ---- */

/* All that a peer needs to reach a region, as bytes that mean the same on every host. Whoever holds it has access. */
typedef struct spindrift_region_handle {
    uint8_t bytes[40];
} spindrift_region_handle;

typedef struct spindrift_region {
    uint64_t key;
    spindrift_region_handle handle;
} spindrift_region;

/* A peer's region, as one endpoint knows it. */
typedef struct spindrift_remote {
    spindrift_peer peer;
    uint32_t rights;
    uint64_t key;
    uint64_t length;
} spindrift_remote;

/* `rights` is SPINDRIFT_REMOTE_READ, SPINDRIFT_REMOTE_WRITE or both. Add SPINDRIFT_REMOTE_NOTIFY to let reads notify.
 * Local buffers need no region. */
SPINDRIFT_API spindrift_status spindrift_region_expose(spindrift_endpoint* endpoint, void* memory, size_t length,
                                                       unsigned rights, spindrift_region* region);
/* Once this returns, the memory is never touched again and the key never works again. */
SPINDRIFT_API spindrift_status spindrift_region_revoke(spindrift_endpoint* endpoint, uint64_t key);
/* Adds the region's owner as a peer. */
SPINDRIFT_API spindrift_status spindrift_region_import(spindrift_endpoint* endpoint,
                                                       const spindrift_region_handle* handle, spindrift_remote* remote);

/* ---- Operations ---- */

/* Accepts operations in order and gives their number; each gets exactly one completion.
 * If some remain, `status`, which may be null, says why the next was not accepted. */
SPINDRIFT_API size_t spindrift_post(spindrift_endpoint* endpoint, const spindrift_op* operations, size_t count,
                                    spindrift_status* status);
/* Never blocks. Unless `progress` is `worker`, this is also what moves packets. */
SPINDRIFT_API size_t spindrift_poll(spindrift_endpoint* endpoint, spindrift_completion* completions, size_t capacity);
/* Polls until there is a completion or the time is up, giving up the core as the `idle` setting says. */
SPINDRIFT_API size_t spindrift_wait(spindrift_endpoint* endpoint, spindrift_completion* completions, size_t capacity,
                                    uint64_t timeout_ns);
/* Makes one call of spindrift_wait return 0: one that is under way, or else the next. */
SPINDRIFT_API void spindrift_wake(spindrift_endpoint* endpoint);
/* For poll or epoll. When it is readable, call spindrift_poll until that gives 0. The endpoint owns it. */
SPINDRIFT_API spindrift_status spindrift_endpoint_descriptor(spindrift_endpoint* endpoint, int* descriptor);
/* Cancels every operation with this context. Each still gets its one completion. */
SPINDRIFT_API spindrift_status spindrift_cancel(spindrift_endpoint* endpoint, uint64_t context);

/* ---- Congestion control ---- */

typedef enum spindrift_program_kind { SPINDRIFT_CONTROLLER = 0, SPINDRIFT_PATH_POLICY = 1 } spindrift_program_kind;

/* Replaces a program under traffic, for the peers in a prefix such as "198.18.1.0/24", or for all if that is null.
 * `choice` is as for the settings `cc` and `paths`. The calling thread loads and verifies it while traffic goes on.
 * A failure changes nothing. */
SPINDRIFT_API spindrift_status spindrift_program_swap(spindrift_endpoint* endpoint, spindrift_program_kind kind,
                                                      const char* choice, const char* peers);
/* Undoes the latest swap of that kind, and then the one before, up to 16 of them. */
SPINDRIFT_API spindrift_status spindrift_program_roll_back(spindrift_endpoint* endpoint, spindrift_program_kind kind);

#ifdef __cplusplus
}
#endif

#endif

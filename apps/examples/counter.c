/* In C: takes ten tickets from a remote counter with fetch-and-add, posted as one batch. */
#include <inttypes.h>
#include <spindrift/spindrift.h>
#include <stdio.h>
#include <stdlib.h>

enum { TICKETS = 10 };

static void check(spindrift_status status) {
    if (status == SPINDRIFT_OK) return;
    fprintf(stderr, "%s. %s\n", spindrift_status_text(status), spindrift_last_error());
    exit(1);
}

int main(void) {
    const spindrift_setting settings[] = {{"peer-timeout", "10s"}};
    const spindrift_node_options options = {.size = sizeof options, .settings = settings, .setting_count = 1};
    spindrift_node* node;
    spindrift_endpoint* client;
    spindrift_endpoint* server;
    check(spindrift_node_open(&options, &node));
    check(spindrift_endpoint_open(node, &client));
    check(spindrift_endpoint_open(node, &server));

    uint64_t counter = 0;
    spindrift_region region;
    spindrift_remote remote;
    check(spindrift_region_expose(server, &counter, sizeof counter, SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE,
                                  &region));
    check(spindrift_region_import(client, &region.handle, &remote));

    spindrift_op ops[TICKETS];
    for (uint64_t i = 0; i < TICKETS; ++i) {
        ops[i] = (spindrift_op){.verb = SPINDRIFT_FETCH_ATOMIC,
                                .atomic = SPINDRIFT_ADD,
                                .type = SPINDRIFT_UINT64,
                                .peer = remote.peer,
                                .key = remote.key,
                                .value = 1,
                                .context = i};
    }
    spindrift_status why = SPINDRIFT_OK;
    spindrift_post(client, ops, TICKETS, &why);
    check(why);

    for (size_t left = TICKETS; left > 0;) {
        spindrift_completion done[TICKETS];
        const size_t count = spindrift_wait(client, done, TICKETS, UINT64_MAX);
        for (size_t i = 0; i < count; ++i) {
            check((spindrift_status)done[i].status);
            printf("request %" PRIu64 " got ticket %" PRIu64 "\n", done[i].context, done[i].value);
        }
        left -= count;
    }

    check(spindrift_region_revoke(server, region.key));
    printf("the counter is %" PRIu64 "\n", counter);
    spindrift_node_close(node);
    return counter == TICKETS ? 0 : 1;
}

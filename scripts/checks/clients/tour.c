/* Takes ZooKeeper's C client through its API on the servers given, and prints what happened. */
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <zookeeper/zookeeper.h>

static sem_t notified;

static void on_session(zhandle_t *handle, int type, int state, const char *path, void *context) {
    if (type == ZOO_SESSION_EVENT && state == ZOO_CONNECTED_STATE) sem_post(&notified);
}

static void on_change(zhandle_t *handle, int type, int state, const char *path, void *event) {
    if (type == ZOO_SESSION_EVENT) return;
    sprintf(event, "event %d on %s", type, path);
    sem_post(&notified);
}

static zhandle_t *open_session(const char *servers) {
    zhandle_t *handle = zookeeper_init(servers, on_session, 30000, NULL, NULL, 0);
    sem_wait(&notified);
    return handle;
}

static void report(const char *step, int status) { printf("%s: %s\n", step, zerror(status)); }

static int create(zhandle_t *handle, const char *path, struct ACL_vector *acl, int mode) {
    return zoo_create(handle, path, "one", 3, acl, mode, NULL, 0);
}

static void nodes(zhandle_t *handle) {
    char text[64] = "";
    int length = sizeof text - 1;
    struct Stat stat = {0};
    report("create", create(handle, "/c", &ZOO_OPEN_ACL_UNSAFE, ZOO_PERSISTENT));
    report("create again", create(handle, "/c", &ZOO_OPEN_ACL_UNSAFE, ZOO_PERSISTENT));
    report("set", zoo_set(handle, "/c", "second", 6, 0));
    report("set an old version", zoo_set(handle, "/c", "third", 5, 0));
    zoo_get(handle, "/c", 0, text, &length, &stat);
    printf("get: %s, version %d\n", text, stat.version);

    zoo_create2(handle, "/c/n-", NULL, -1, &ZOO_OPEN_ACL_UNSAFE, ZOO_PERSISTENT_SEQUENTIAL, text,
                sizeof text, &stat);
    printf("sequential: %s\n", text);
    zoo_get(handle, "/c/n-0000000000", 0, text, &length, NULL);
    printf("length of null data: %d\n", length);
    report("container", create(handle, "/c/box", &ZOO_OPEN_ACL_UNSAFE, ZOO_CONTAINER));
    report("ttl", zoo_create_ttl(handle, "/c/lease", "", 0, &ZOO_OPEN_ACL_UNSAFE,
                                 ZOO_PERSISTENT_WITH_TTL, 600000, NULL, 0));

    struct String_vector children = {0};
    zoo_get_children2(handle, "/c", 0, &children, &stat);
    printf("children: %d, cversion %d\n", children.count, stat.cversion);
    deallocate_String_vector(&children);
}

static void multi(zhandle_t *handle, int version) {
    zoo_op_t steps[3];
    zoo_op_result_t results[3];
    zoo_create_op_init(&steps[0], "/c/m", "", 0, &ZOO_OPEN_ACL_UNSAFE, ZOO_PERSISTENT, NULL, 0);
    zoo_check_op_init(&steps[1], "/c", version);
    zoo_delete_op_init(&steps[2], "/c/lease", -1);
    int status = zoo_multi(handle, 3, steps, results);
    printf("multi: %s (%d %d %d)\n", zerror(status), results[0].err, results[1].err, results[2].err);
}

static void acls_and_watches(zhandle_t *owner, zhandle_t *other) {
    char event[64], data[8];
    int length = sizeof data;
    zoo_add_auth(owner, "digest", "ann:password", 12, NULL, NULL);
    report("private ephemeral", create(owner, "/mine", &ZOO_CREATOR_ALL_ACL, ZOO_EPHEMERAL));
    /* A write brings the other session's server up to date. */
    create(other, "/barrier", &ZOO_OPEN_ACL_UNSAFE, ZOO_PERSISTENT);
    report("read by another", zoo_get(other, "/mine", 0, data, &length, NULL));

    zoo_wget_children(other, "/", on_change, event, &(struct String_vector){0});
    zookeeper_close(owner);
    sem_wait(&notified);
    printf("owner closed: %s\n", event);
    report("ephemeral", zoo_exists(other, "/mine", 0, NULL));
}

int main(int count, char **arguments) {
    zoo_set_debug_level(0);
    sem_init(&notified, 0, 0);
    zhandle_t *first = open_session(arguments[1]), *second = open_session(arguments[1]);
    nodes(first);
    multi(first, 0);
    multi(first, 1);
    acls_and_watches(first, second);
    return zookeeper_close(second);
}

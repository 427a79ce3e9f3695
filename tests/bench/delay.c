// Relays one loopback port to another, and holds each piece for a time. Arguments: from, to, microseconds.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static int microseconds;

struct direction {
    int from, to;
};

static void *relay(void *argument) {
    struct direction *direction = argument;
    char buffer[1 << 18];
    ssize_t length;
    while ((length = read(direction->from, buffer, sizeof buffer)) > 0) {
        if (microseconds) usleep(microseconds);
        if (write(direction->to, buffer, length) != length) break;
    }
    shutdown(direction->to, SHUT_RDWR);
    free(direction);
    return NULL;
}

static void start(int from, int to) {
    int on = 1;
    pthread_t thread;
    struct direction *direction = malloc(sizeof *direction);
    *direction = (struct direction){from, to};
    setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    pthread_create(&thread, NULL, relay, direction);
    pthread_detach(thread);
}

static struct sockaddr_in loopback(const char *port) {
    return (struct sockaddr_in){AF_INET, htons(atoi(port)), {htonl(INADDR_LOOPBACK)}};
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    struct sockaddr_in own = loopback(arguments[1]), server = loopback(arguments[2]);
    microseconds = atoi(arguments[3]);
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_TIMERSLACK, 1);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&own, sizeof own) || listen(listener, 64)) return 1;
    for (;;) {
        int client = accept(listener, NULL, NULL), upstream = socket(AF_INET, SOCK_STREAM, 0);
        if (client < 0 || connect(upstream, (struct sockaddr *)&server, sizeof server)) return 1;
        start(client, upstream);
        start(upstream, client);
    }
}

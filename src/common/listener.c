#include "common/listener.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union ControlMessage {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} ControlMessage;

int yz_listener_connect(int connector)
{
    ControlMessage control = {
        {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){(char[1]){}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    int sockets[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets) != 0)
        return -1;
    memcpy(CMSG_DATA(&control.header), &sockets[1], sizeof(int));

    bool is_sent = sendmsg(connector, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
    int send_errno = errno;

    close(sockets[1]);
    if (is_sent)
        return sockets[0];
    close(sockets[0]);
    errno = send_errno;
    return -1;
}

int yz_listener_accept(int listener)
{
    ControlMessage control = {};
    struct msghdr message = {.msg_iov = &(struct iovec){(char[1]){}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    int connection;

    if (recvmsg(listener, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
        return -1;

    /* At the descriptor limit the kernel closes the connection, and the backend reconnects. */
    if (message.msg_controllen < CMSG_LEN(sizeof(int))) {
        errno = EMFILE;
        return -1;
    }
    memcpy(&connection, CMSG_DATA(&control.header), sizeof(connection));
    return connection;
}

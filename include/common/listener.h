/*
 * How a backend connects to YProxy without a socket address. The postmaster creates one datagram
 * socket pair, which its children inherit. To connect, a backend creates a stream socket pair and
 * sends one end through it; YProxy holds the receiving end, the listener. Only descendants of the
 * postmaster can therefore connect, and nothing appears in any file system or namespace.
 */
#ifndef YZ_COMMON_LISTENER_H
#define YZ_COMMON_LISTENER_H

/* The listener's descriptor number in YProxy. */
constexpr int YZ_LISTENER_DESCRIPTOR = 3;

/* Returns a non-blocking socket whose other end was sent through `connector`, or -1 with errno. */
int yz_listener_connect(int connector);

/*
 * Returns the next pending connection of `listener`, or -1 with errno, which is EAGAIN if there is
 * none. Never blocks.
 */
int yz_listener_accept(int listener);

#endif

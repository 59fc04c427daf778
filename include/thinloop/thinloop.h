/* Includes every header that an ordinary program needs.
 *
 * It includes these headers, and base.h through them:
 *
 *     The loop           loop.h, spin.h, epoll.h, io_uring.h, version.h
 *     Readiness          sub.h, handler.h, channel.h
 *     Scheduling         timer.h, hook.h, task.h
 *     Threads            remote.h, thread.h
 *     Processes          process.h, spawn.h
 *     Operations         op.h, socket.h, file.h, fs.h, bufpool.h, custom.h
 *     Networking         address.h, conn.h, server.h, client.h, udp.h,
 *                        buffer.h, piece.h, producer.h, filter.h
 *     Observing a loop   stats.h, metrics.h, trace.h
 *     Support            layer.h, memory.h, system.h
 *
 * It leaves out the headers for writing, wrapping or replacing a backend: backend.h, extension.h,
 * runtime.h, wrapper.h, injector.h and mock.h. It also leaves out tls.h and sim.h, because TLS and
 * the simulator are separate libraries, libthinloop-tls and libthinloop-sim. */
#ifndef THINLOOP_THINLOOP_H
#define THINLOOP_THINLOOP_H

#include <thinloop/address.h>
#include <thinloop/buffer.h>
#include <thinloop/bufpool.h>
#include <thinloop/channel.h>
#include <thinloop/client.h>
#include <thinloop/conn.h>
#include <thinloop/custom.h>
#include <thinloop/epoll.h>
#include <thinloop/file.h>
#include <thinloop/filter.h>
#include <thinloop/fs.h>
#include <thinloop/handler.h>
#include <thinloop/hook.h>
#include <thinloop/io_uring.h>
#include <thinloop/layer.h>
#include <thinloop/loop.h>
#include <thinloop/memory.h>
#include <thinloop/metrics.h>
#include <thinloop/op.h>
#include <thinloop/piece.h>
#include <thinloop/process.h>
#include <thinloop/producer.h>
#include <thinloop/remote.h>
#include <thinloop/server.h>
#include <thinloop/socket.h>
#include <thinloop/spawn.h>
#include <thinloop/spin.h>
#include <thinloop/stats.h>
#include <thinloop/sub.h>
#include <thinloop/system.h>
#include <thinloop/task.h>
#include <thinloop/thread.h>
#include <thinloop/timer.h>
#include <thinloop/trace.h>
#include <thinloop/udp.h>
#include <thinloop/version.h>

#endif

/* All of thinloop, apart from what is for backends: backend.h, extension.h, runtime.h, wrapper.h,
 * injector.h and mock.h. TLS and the simulator are libraries of their own, with tls.h and sim.h. */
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

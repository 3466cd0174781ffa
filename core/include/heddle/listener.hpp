#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "heddle/endpoint.hpp"
#include "heddle/export.hpp"
#include "heddle/mailbox.hpp"
#include "heddle/operation.hpp"

namespace heddle {

namespace detail {
class Acceptor;
}

struct ListenOptions {
  std::size_t size = sizeof(ListenOptions);  ///< Leave it: it lets later versions add fields.
  /// Sees each dialler's address and greeting, inside progress. Returns a reason to refuse it, which the dialler is
  /// told, or nothing to admit it. It must not call Heddle.
  std::function<std::optional<std::string>(std::string_view address, std::string_view greeting)> screen;
  /// Then chooses the worker that takes the connection, whose `Worker::accept` yields it. An empty mailbox keeps it
  /// here. It must not call Heddle either.
  std::function<Mailbox(std::string_view address, std::string_view greeting)> assign;
  /// What diallers must prove, in place of security.secret: 16 to 4096 bytes of any value.
  std::string secret;
};

/// A listening control socket, from `Worker::listen`. Used on its worker's thread. Handshakes run during the worker's
/// progress, whether or not an accept is posted. Destroying it drops the connections that were not yet accepted.
///
/// At most `listen.pending` wait to be accepted, and further diallers wait for a place. A worker that has handlers need
/// not accept at all: until the first `accept` there is no such limit.
class HEDDLE_API Listener {
 public:
  Listener() noexcept;
  Listener(Listener&& other) noexcept;
  Listener& operator=(Listener&& other) noexcept;
  ~Listener();

  /// Yields the next connection.
  Operation<Endpoint> accept(const Options& options = {}) noexcept;

  /// An address to dial, with the real port. It names this host if the listener is bound to every interface.
  [[nodiscard]] std::string address() const;
  [[nodiscard]] std::uint16_t port() const noexcept;

 private:
  friend class Worker;
  std::shared_ptr<detail::Acceptor> acceptor_;
};

}  // namespace heddle

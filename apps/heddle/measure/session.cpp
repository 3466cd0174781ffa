#include "measure/session.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <utility>

#include "measure/pattern.hpp"

namespace heddle::app {

namespace {

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

/// The two directions never share a seed, so an echo does not pass for a reply.
std::uint64_t seed_of(std::uint64_t transfer, bool from_client) { return 2 * transfer + (from_client ? 0 : 1); }

}  // namespace

Session::Session(Worker& worker, Endpoint endpoint, Role role, Plan plan, Arena& arena, Watchdog& watchdog)
    : Peer(worker, std::move(endpoint), role == Role::client ? "server" : "client", watchdog),
      worker_(&worker),
      role_(role),
      plan_(std::move(plan)),
      arena_(&arena) {}

void Session::set_up(const Context& context, const Benchmark& benchmark) {
  *arena_ = Arena(context, benchmark.layout(plan_, role_), plan_.largest_size());
  watchdog().feed();
  // The server goes first on both sides, since a send may wait for its receive.
  if (benchmark.layout(plan_, Role::server).exposed) role_ == Role::server ? send_key() : receive_key();
  if (benchmark.layout(plan_, Role::client).exposed) role_ == Role::client ? send_key() : receive_key();
}

void Session::send_key() {
  region_ = worker_->expose(arena_->bytes(), Access::read_write);
  const Key::Serialized ours = region_.key_for(endpoint()).serialize();
  await(send(tag_of(Kind::key), ours));
}

void Session::receive_key() {
  Key::Serialized theirs{};
  require(await(receive(theirs)), Kind::key, theirs.size());
  try {
    key_ = Key::parse(theirs);
  } catch (const Error& error) {
    fail({Code::protocol_error, error.what()});
  }
}

void Session::fill_next(MutableBytes buffer) {
  fill_pattern(buffer, seed_of(filled_++, role_ == Role::client));
  watchdog().feed();
}

void Session::verify_next(Bytes buffer) {
  if (const auto wrong = find_mismatch(buffer, seed_of(verified_, role_ == Role::server))) {
    fail({Code::provider_error,
          fmt::format("verification failed on {}: byte {} of {} in transfer {} is {:#04x}, not {:#04x}",
                      endpoint().info().provider, wrong->offset, buffer.size(), verified_,
                      std::to_integer<int>(wrong->found), std::to_integer<int>(wrong->expected))});
  }
  ++verified_;
  watchdog().feed();
}

Report Session::describe() {
  const EndpointInfo& info = endpoint().info();
  return {.test = plan_.test,
          .op = plan_.op,
          .provider = info.provider,
          .path = info.path,
          .device = info.device,
          .emulated = info.emulated,
          .depth = plan_.depth,
          .buffers = plan_.buffers,
          .client_host = role_ == Role::client ? host_name() : info.peer_host,
          .server_host = role_ == Role::server ? host_name() : info.peer_host};
}

void serve_as_target(Session& session, std::uint64_t size) {
  const Plan& plan = session.plan();
  session.signal(Kind::ready);
  for (;;) {
    // Puts and gets are invisible here, so silence says nothing. A client that dies still ends the wait.
    session.watchdog().pause();
    const Received message = session.await(session.receive());
    if (Peer::kind_of(message) == Kind::stop) return;
    const std::uint64_t count = Peer::number_of(message);
    if (Peer::kind_of(message) != Kind::batch || !plan.verify || count > plan.depth) session.reject(message);
    for (std::uint64_t index = 0; index < count; ++index) {
      if (plan.op == Op::put) {
        session.verify(session.slot(index, size));
      } else {
        session.fill(session.slot(index, size));
      }
    }
    session.signal(Kind::batch);
  }
}

void announce_batch(Session& session, std::uint64_t count) {
  session.signal(Kind::batch, count);
  session.expect(Kind::batch);
}

}  // namespace heddle::app

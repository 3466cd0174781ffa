#include "remotes.hpp"

#include <sys/random.h>

#include <cerrno>
#include <cstring>
#include <system_error>

namespace heddle::fabric {
namespace {

using State = Remote::State;

/// What a listener tells a dialler whose place another connection has.
constexpr std::string_view crossed = "our own connection to you is on its way";
constexpr std::chrono::seconds between_knocks(5);

std::string secret_of(const Name& name) { return {name.secret.data(), name.secret.size()}; }

/// A host name that is too long loses its domain.
void store_address(std::string address, Name& name) {
  const std::size_t port = address.rfind(':');
  const std::size_t domain = address.find('.');
  if (address.size() >= name.address.size() && domain < port) address.erase(domain, port - domain);
  if (address.size() >= name.address.size())
    throw Error(Code::invalid_argument, address + " is too long for an address. Name an interface in FI_HEDDLE_IFACE");
  address.copy(name.address.data(), address.size());
}

}  // namespace

Remotes::Remotes(Worker& worker, std::function<void(Remote&)> on_settled)
    : worker_(worker), on_settled_(std::move(on_settled)) {
  if (::getentropy(own_.secret.data(), own_.secret.size()) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot draw a secret");
  std::string host = interface_parameter();
  if (host.find(':') != std::string::npos && !host.starts_with('[')) host = '[' + host + ']';
  listener_ = worker.listen(host + ":0",
                            {.screen = [this](std::string_view, std::string_view greeting) { return screen(greeting); },
                             .secret = secret_of(own_)});
  store_address(listener_.address(), own_);
  accept_ = listener_.accept();
}

Remote& Remotes::named(std::string_view name) {
  Remote& remote = by_name_[std::string(name)];
  std::memcpy(static_cast<void*>(&remote.name), name.data(), sizeof remote.name);
  return remote;
}

Remote* Remotes::use_first(fi_addr_t address) {
  const Name* const name = vector->find(address);
  if (!name) return nullptr;
  Remote& remote = named(name->bytes());
  if (address >= by_address_.size()) by_address_.resize(address + 1);
  // A peer that has connected already can no longer be expected.
  take_accepted();
  if (!remote.in && !remote.expected) remote.expected.emplace(worker_, name->bytes());
  if (remote.state == State::awaited) knock_later(remote);
  if (remote.state == State::idle) dial(remote, false);
  return by_address_[address] = &remote;
}

void Remotes::forget(fi_addr_t address) noexcept {
  if (address < by_address_.size()) by_address_[address] = nullptr;
}

/// A greeting is the dialler's name, and one more byte if it only knocks.
std::optional<std::string> Remotes::screen(std::string_view greeting) {
  if (greeting.size() < sizeof own_) return "it is no libfabric endpoint";
  if (greeting == own_.bytes()) return std::nullopt;
  Remote& remote = named(greeting.substr(0, sizeof own_));
  if (remote.state == State::failed) return std::string("we could not reach you: ") + remote.failure.message();
  const bool wins = remote.state == State::dialling && own_.bytes() < remote.name.bytes();
  if (wins || remote.state == State::connected || greeting.size() > sizeof own_) return std::string(crossed);
  remote.state = State::awaited;
  return std::nullopt;
}

void Remotes::take_all_accepted() noexcept try {
  while (accept_.status().ok()) {
    const Endpoint endpoint = std::exchange(accept_, listener_.accept()).result();
    Remote& remote = named(endpoint.info().greeting);
    remote.in = endpoint;
    if (remote.name.bytes() != own_.bytes()) settle(remote, endpoint, {});
  }
} catch (const std::exception& error) {
  complain(error.what());
}

void Remotes::dial(Remote& remote, bool only_knocks) {
  ConnectOptions options{.greeting = std::string(own_.bytes()), .secret = secret_of(remote.name)};
  if (only_knocks) {
    options.greeting += '?';
  } else {
    remote.state = State::dialling;
    if (remote.name.bytes() != own_.bytes()) options.peer_name = remote.name.bytes();
  }
  worker_.connect(remote.name.listener(), options).then([this, &remote](const Status& status, Endpoint endpoint) {
    on_dialled(remote, status, std::move(endpoint));
  });
}

void Remotes::knock_later(Remote& remote) {
  Operation<> timer = worker_.timer(between_knocks);
  remote.timer = timer.canceller();
  timer.then([this, &remote](const Status& status) {
    if (status.ok()) dial(remote, true);
  });
}

void Remotes::on_dialled(Remote& remote, const Status& status, Endpoint endpoint) {
  take_accepted();
  if (remote.state >= State::connected) return;
  if (status.code() != Code::refused || std::string_view(status.message()).find(crossed) == std::string_view::npos) {
    if (remote.name.bytes() != own_.bytes()) remote.in = endpoint;
    return settle(remote, std::move(endpoint), status);
  }
  remote.state = State::awaited;
  knock_later(remote);
}

void Remotes::settle(Remote& remote, Endpoint link, const Status& failure) {
  remote.timer.cancel();
  remote.state = link ? State::connected : State::failed;
  remote.failure = failure;
  if (link) {
    link.closed().then([](const Status& end) {
      if (!end.ok() && end.code() != Code::cancelled && end.code() != Code::timed_out) complain(end.message());
    });
  } else {
    if (failure.code() != Code::cancelled && failure.code() != Code::closed) complain(failure.message());
    if (remote.expected) remote.expected->give_up(failure);
  }
  remote.link = std::move(link);
  on_settled_(remote);
}

std::map<std::string, std::size_t> Remotes::paths() const {
  std::map<std::string, std::size_t> found;
  for (const auto& [name, remote] : by_name_) {
    if (!remote.link) continue;
    const EndpointInfo& info = remote.link.info();
    ++found[info.provider + " (" + info.path + (info.encrypted ? ", encrypted)" : ")")];
  }
  return found;
}

}  // namespace heddle::fabric

#include "rig.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <utility>

namespace rig {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds patience{15'000};

thread_local std::vector<Node*> nodes;

void require(bool condition, const char* rule) {
  if (!condition) throw std::logic_error{rule};
}

std::string variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

void apply(const heddle_event& event) {
  Link& link = *static_cast<Link*>(event.owner);
  require(!link.released, "an event came after RELEASED");
  switch (event.kind) {
    case HEDDLE_EVENT_MESSAGE:
      require(link.connected && !link.failure, "a message came on a connection that is not up");
      link.messages.emplace_back(static_cast<const char*>(event.data), event.length);
      break;
    case HEDDLE_EVENT_COMPLETED:
    case HEDDLE_EVENT_RETURNED:
      require(link.pending.erase(event.data) == 1, "work came back that was not out");
      require(event.kind == HEDDLE_EVENT_COMPLETED || link.failure || link.disconnected, "RETURNED came before FAILED");
      ++(event.kind == HEDDLE_EVENT_COMPLETED ? link.completed : link.returned);
      break;
    case HEDDLE_EVENT_CONNECTED: require(!std::exchange(link.connected, true), "CONNECTED came twice"); break;
    case HEDDLE_EVENT_FAILED:
      require(!link.failure, "FAILED came twice");
      link.failure = *static_cast<const heddle_error*>(event.data);
      break;
    default:
      require(event.kind == HEDDLE_EVENT_RELEASED && link.disconnected, "an event came unasked");
      require(link.is_idle(), "RELEASED came while work was out");
      link.released = true;
  }
}

using Post = heddle_result (*)(heddle_connection*, const heddle_work*);

heddle_result post(Link& link, Post call, heddle_work work, const Memory& memory) {
  work.registration = link.node.has(HEDDLE_CAP_REGISTER_LOCAL) ? memory.registration() : nullptr;
  work.context = reinterpret_cast<void*>(++link.last_context);
  const heddle_result result = call(link.handle, &work);
  if (result == HEDDLE_OK) link.pending[work.context];
  return result;
}

heddle_result post_send(Link& link, std::unique_ptr<Memory> staged) {
  const heddle_result result =
      post(link, plugin().send, {.data = staged->data(), .length = staged->view().size()}, *staged);
  if (result == HEDDLE_OK) link.pending[reinterpret_cast<void*>(link.last_context)] = std::move(staged);
  return result;
}

void set_fault(const char* name) {
  reinterpret_cast<void (*)(const char*)>(::dlsym(RTLD_DEFAULT, "fabric_shim_fault"))(name);
}

void transfer(Link& link, Post call, Memory& local, Memory::Key remote) {
  const size_t size = local.view().size();
  for (size_t offset = 0; offset < size; offset += link.node.capabilities.max_transfer) {
    const heddle_work work{.data = local.data() + offset,
                           .length = std::min<size_t>(size - offset, link.node.capabilities.max_transfer),
                           .remote_address = remote.address + offset,
                           .remote_key = remote.key};
    until([&] { return post(link, call, work, local) != HEDDLE_FULL; });
  }
}

}  // namespace

const heddle_provider& plugin() {
  static const heddle_provider* const table = [] {
    // As the core does: some libraries under libfabric install handlers as they load.
    std::array<struct sigaction, 32> handlers{};
    for (int signal = 1; signal < 32; ++signal) ::sigaction(signal, nullptr, &handlers[signal]);
    void* library = ::dlopen(OFI_PLUGIN, RTLD_NOW);
    for (int signal = 1; signal < 32; ++signal) ::sigaction(signal, &handlers[signal], nullptr);
    if (library == nullptr) throw std::runtime_error{::dlerror()};
    return reinterpret_cast<decltype(&heddle_provider_table)>(::dlsym(library, "heddle_provider_table"))();
  }();
  return *table;
}

Host::Host()
    : heddle_host{.size = sizeof(heddle_host),
                  .setting = [](const heddle_host* host, const char* key) -> const char* {
                    const auto& known = static_cast<const Host*>(host)->values;
                    return known.contains(key) ? known.at(key).c_str() : nullptr;
                  },
                  .log = [](const heddle_host*, heddle_log_level, const char* message) { std::puts(message); }},
      values{{"ofi.endpoint", variable("HEDDLE_OFI_ENDPOINT", "auto")},
             {"ofi.device", ""},
             {"ofi.message_size", "auto"},
             {"ofi.receive_slots", "auto"}} {}

std::string pattern(size_t length, size_t seed) {
  std::string bytes(length, '\0');
  for (size_t i = 0; i < length; ++i) bytes[i] = static_cast<char>(seed * 37 + i + (i >> 8) * 7 + (i >> 16) * 11);
  return bytes;
}

Memory::Memory(Node& node, std::string_view content, uint32_t access)
    : storage_{std::string(offset, '\0').append(content)}, registration_{nullptr, plugin().deregister} {
  heddle_registration* registration = nullptr;
  heddle_error error{};
  if (plugin().register_memory(node.transport, storage_.data(), storage_.size(), access, &registration, &error) !=
      HEDDLE_OK) {
    throw Refusal{error};
  }
  registration_.reset(registration);
}

void Link::connect(const heddle_address& peer) {
  heddle_error error{};
  if (plugin().connect(handle, &peer, &error) != HEDDLE_OK) throw Refusal{error};
}

void Link::disconnect() {
  disconnected = true;
  plugin().disconnect(handle);
}

heddle_result Link::try_send(std::string_view message) {
  return post_send(*this, std::make_unique<Memory>(node, message, 0));
}

size_t Link::try_burst(const std::vector<std::string>& burst, const std::function<void()>& between) {
  std::vector<std::unique_ptr<Memory>> staged;
  staged.reserve(burst.size());
  for (const std::string& message : burst) staged.push_back(std::make_unique<Memory>(node, message, 0));
  size_t taken = 0;
  for (auto& memory : staged) {
    if (taken > 0 && between) between();
    if (post_send(*this, std::move(memory)) != HEDDLE_OK) break;
    ++taken;
  }
  return taken;
}

heddle_result Link::try_read(Memory& to, Memory::Key from) {
  return post(*this, plugin().read,
              {.data = to.data(), .length = to.view().size(), .remote_address = from.address, .remote_key = from.key},
              to);
}

void Link::send(std::string_view message) {
  until([&] { return try_send(message) != HEDDLE_FULL; });
}

void Link::write(Memory& from, Memory::Key to) { transfer(*this, plugin().write, from, to); }
void Link::read(Memory& to, Memory::Key from) { transfer(*this, plugin().read, to, from); }

Node::Node(const Options& options) {
  for (const auto& [key, value] : options.settings) host_.values[key] = value;
  const std::string variant =
      options.variant.empty() ? variable("HEDDLE_PROVIDER", "ofi:tcp").substr(4) : options.variant;
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* found = nullptr;
  require(::getaddrinfo(options.local.c_str(), "4711", &hints, &found) == 0, "not an IP address");
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> local{found, ::freeaddrinfo};
  const heddle_open_params params{
      .size = sizeof params, .host = &host_, .variant = variant.c_str(), .device = "", .local = local->ai_addr};
  heddle_error error{};
  if (plugin().open(&params, &transport, &capabilities, &error) != HEDDLE_OK) throw Refusal{error};
  nodes.push_back(this);
}

Node::~Node() {
  std::erase(nodes, this);
  links_.clear();  // with them go the last registrations
  plugin().close(transport);
}

Link& Node::create(bool dialler) {
  Link& link = links_.emplace_back(Link{.node = *this});
  const heddle_connection_params params{.size = sizeof params, .owner = &link, .dialler = dialler ? 1U : 0U};
  heddle_error error{};
  if (plugin().create_connection(transport, &params, &link.handle, &link.address, &error) != HEDDLE_OK) {
    throw Refusal{error};
  }
  return link;
}

size_t Node::poll() {
  std::array<heddle_event, 8> events{};
  const size_t count = plugin().poll(transport, events.data(), events.size());
  for (size_t i = 0; i < count; ++i) apply(events.at(i));
  return count;
}

void Node::poll_or_sleep() {
  if (poll() > 0 || plugin().arm(transport) == 0) return;
  pollfd waiter{.fd = plugin().wait_descriptor(transport), .events = POLLIN};
  require(waiter.fd < 0 || ::poll(&waiter, 1, patience.count()) == 1, "a wake-up was lost");
}

Pair join(Node& dialler, Node& listener) {
  const Pair pair{dialler.create(true), listener.create(false)};
  pair.listener.connect(pair.dialler.address);
  pair.dialler.connect(pair.listener.address);
  until([&] {
    if (pair.dialler.failure) throw Refusal{*pair.dialler.failure};
    return pair.dialler.connected && pair.listener.connected;
  });
  return pair;
}

void until(const std::function<bool()>& done) {
  const auto deadline = Clock::now() + patience;
  while (!done()) {
    require(Clock::now() < deadline, "timed out");
    for (Node* node : nodes) {
      if (!node->stopped) node->poll();
    }
  }
}

void settle() {
  const auto end = Clock::now() + std::chrono::milliseconds{50};
  until([&] { return Clock::now() > end; });
}

void exchange(const Pair& pair) {
  pair.listener.messages.clear();
  pair.dialler.send("hello");
  until([&] { return !pair.listener.messages.empty() && pair.dialler.is_idle(); });
  require(pair.listener.messages == std::vector<std::string>{"hello"}, "another message came than was sent");
}

std::vector<Device> list_devices(const Host& host) {
  std::vector<Device> devices;
  const auto visit = [](void* list, const heddle_device* device) {
    static_cast<std::vector<Device>*>(list)->push_back(
        {device->variant, device->name, device->problem == nullptr, device->flags});
  };
  heddle_error error{};
  if (plugin().list_devices(&host, visit, &devices, &error) != HEDDLE_OK) throw Refusal{error};
  return devices;
}

std::set<int> numbers_in(const char* folder) {
  std::set<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator{folder})
    numbers.insert(std::stoi(entry.path().filename()));
  return numbers;
}

std::set<int> inheritable_descriptors() {
  std::set<int> descriptors = numbers_in("/proc/thread-self/fd");
  std::erase_if(descriptors, [](int descriptor) { return ::fcntl(descriptor, F_GETFD) != 0; });
  return descriptors;
}

bool poses_as(std::string_view profile) { return variable("FABRIC_SHIM", "") == profile; }

long shim_count(const char* name) {
  return reinterpret_cast<long (*)(const char*)>(::dlsym(RTLD_DEFAULT, "fabric_shim_count"))(name);
}

Fault::Fault(const char* name) { set_fault(name); }
Fault::~Fault() { set_fault(""); }

Peer::Peer(Node& node) : link{node.create(true)} {
  std::array<int, 2> ends{};
  require(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0, "socketpair failed");
  socket_ = ends[0];
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  std::string program = OFI_PEER;
  const std::array<char*, 2> arguments{program.data(), nullptr};
  const int result = ::posix_spawn(&pid_, program.c_str(), &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  require(result == 0, "the peer did not start");

  Offer offer{};
  require(::send(socket_, &link.address, sizeof link.address, MSG_NOSIGNAL) > 0, "the peer has gone");
  require(::recv(socket_, &offer, sizeof offer, 0) == sizeof offer, "the peer has gone");
  key = offer.key;
  link.connect(offer.address);
  until([&] { return link.connected; });
  char ready = 0;
  until([&] { return ::recv(socket_, &ready, 1, MSG_DONTWAIT) == 1; });
}

void Peer::stop() const {
  ::kill(pid_, SIGSTOP);
  ::waitpid(pid_, nullptr, WUNTRACED);
}

void Peer::kill() noexcept {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(std::exchange(pid_, 0), nullptr, 0);
  ::close(socket_);
}

}  // namespace rig
